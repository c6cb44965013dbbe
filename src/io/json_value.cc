#include "io/json_value.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "io/values.h"

namespace thaw::io {
namespace {

using Json = nlohmann::json;

void collect_elements(const Json& value, std::span<const int64_t> shape, std::vector<const Json*>& elements) {
  if (value.is_array() == shape.empty() || (value.is_array() && value.size() != shape[0])) {
    fail("the lists in the literal differ in length or depth");
  }
  if (shape.empty()) return elements.push_back(&value);
  for (const Json& item : value) collect_elements(item, shape.subspan(1), elements);
}

template <class T>
Tensor from_elements(const Shape& shape, const std::vector<const Json*>& elements) {
  Tensor tensor(dtype_of<T>, shape);
  std::ranges::transform(elements, tensor.data<T>(), [](const Json* element) { return element->get<T>(); });
  return tensor;
}

}  // namespace

Tensor from_json(const Json& literal, std::optional<DType> dtype) {
  Shape shape;
  for (const Json* level = &literal; level && level->is_array();
       level = level->empty() ? nullptr : &level->front()) {
    shape.push_back(std::ssize(*level));
    if (shape.size() > kMaxRank) fail("the literal is nested more than {} deep", kMaxRank);
  }
  std::vector<const Json*> elements;
  collect_elements(literal, shape, elements);
  const auto all = [&](bool (Json::*test)() const noexcept) { return std::ranges::all_of(elements, test); };

  const DType wanted = dtype.value_or(all(&Json::is_number_integer) ? DType::I32 : DType::F32);
  if (elements.empty()) return Tensor(wanted, shape);
  if (all(&Json::is_string)) return from_elements<std::string>(shape, elements);
  if (all(&Json::is_boolean)) return from_elements<bool>(shape, elements);
  if (!all(&Json::is_number)) fail("a literal must hold only numbers, only strings or only booleans");
  if (is_integer(wanted) && all(&Json::is_number_unsigned)) {
    return convert_losslessly(from_elements<uint64_t>(shape, elements), wanted);
  }
  const bool fits_int64 = std::ranges::all_of(elements, [](const Json* element) {
    return element->is_number_integer() &&
           !(element->is_number_unsigned() && element->get<uint64_t>() > INT64_MAX);
  });
  return convert_losslessly(is_integer(wanted) && fits_int64 ? from_elements<int64_t>(shape, elements)
                                                             : from_elements<double>(shape, elements),
                            wanted);
}

}  // namespace thaw::io
