#include "frontends/keras/python/object.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "ir/build.h"

namespace thaw::keras {
namespace {

constexpr int32_t kMaxParts = 1 << 24;

bool is_whole(double value) { return value == std::floor(value) && std::abs(value) < 0x1p63; }

void add_leaves(const Object& object, List& leaves) {
  if (const List* items = object.get_if<List>()) {
    for (const Object& item : *items) add_leaves(item, leaves);
  } else if (const Dict* entries = object.get_if<Dict>()) {
    for (const auto& entry : *entries) add_leaves(entry.second, leaves);
  } else {
    leaves.push_back(object);
  }
}

bool has_shape(const Object& object, std::span<const int64_t> shape) {
  if (shape.empty()) return object.is_number();
  const List* items = object.get_if<List>();
  return items && std::ssize(*items) == shape[0] &&
         std::ranges::all_of(*items, [&](const Object& item) { return has_shape(item, shape.subspan(1)); });
}

}  // namespace

Object::Object(std::string text) : value_(std::make_shared<const std::string>(std::move(text))) {}
Object::Object(Tensor array) : value_(std::make_shared<const Tensor>(std::move(array))) {}
Object::Object(Reference reference) : value_(std::make_shared<const Reference>(std::move(reference))) {}

Object::Object(Symbol symbol) {
  if (symbol.self) count_part(*symbol.self);
  value_ = std::make_shared<const Symbol>(std::move(symbol));
}

Object::Object(List items) {
  for (const Object& item : items) count_part(item);
  claim_memory(static_cast<double>(items.size() * sizeof(Object)));
  value_ = std::make_shared<const List>(std::move(items));
}

Object::Object(Dict entries) {
  for (const auto& entry : entries) count_part(entry.second);
  claim_memory(static_cast<double>(entries.size() * sizeof(Dict::value_type)));
  value_ = std::make_shared<const Dict>(std::move(entries));
}

Object Object::range(Object start, Object stop, Object step) {
  Object range;
  auto bounds = std::make_shared<const Object>(List{std::move(start), std::move(stop), std::move(step)});
  range.count_part(*bounds);
  range.value_ = Range{std::move(bounds)};
  return range;
}

Object Object::of(const ir::Values& tensors) { return List(tensors.begin(), tensors.end()); }
Object Object::of(const Shape& integers) { return List(integers.begin(), integers.end()); }

Object::Object() = default;
Object::Object(const Object&) = default;
Object::Object(Object&&) noexcept = default;
Object::~Object() = default;

Object& Object::operator=(Object other) noexcept {
  value_ = std::move(other.value_);
  size_ = other.size_;
  depth_ = other.depth_;
  return *this;
}

void Object::count_part(const Object& part) {
  size_ += part.size_;
  depth_ = std::max(depth_, part.depth_ + 1);
  if (size_ > kMaxParts) fail("a value has more than {} parts", kMaxParts);
  if (depth_ > kMaxNesting) fail("values are nested more than {} deep", kMaxNesting);
}

void Object::fail_as_not(std::string_view wanted) const { fail("{} is needed, not {}", wanted, describe()); }

bool Object::flag() const {
  if (!is_number()) fail_as_not("true or false");
  return real() != 0;
}

int64_t Object::integer() const {
  if (const int64_t* value = get_if<int64_t>()) return *value;
  if (is_number() && is_whole(real())) return static_cast<int64_t>(real());
  if (!is<Masked>() && !is<Tensor>()) fail_as_not("a whole number");
  const Shape values = integers();
  if (values.size() != 1) fail_as_not("a whole number");
  return values[0];
}

double Object::real() const {
  if (const double* value = get_if<double>()) return *value;
  if (const int64_t* value = get_if<int64_t>()) return static_cast<double>(*value);
  if (const bool* value = get_if<bool>()) return *value;
  const Tensor* array = is<Masked>() ? tensor().constant() : get_if<Tensor>();
  if (!array || array->size() != 1) fail_as_not("a number");
  return to_doubles(*array)[0];
}

const std::string& Object::text() const {
  if (!is<std::string>()) fail_as_not("text");
  return *get_if<std::string>();
}

const List& Object::items() const {
  if (!is<List>()) fail_as_not("a list");
  return *get_if<List>();
}

const Dict& Object::entries() const {
  if (!is<Dict>()) fail_as_not("a dictionary");
  return *get_if<Dict>();
}

ir::Value Object::tensor() const {
  if (!is<Masked>()) fail_as_not("a tensor");
  return get_if<Masked>()->value;
}

ir::Value Object::mask() const { return is<Masked>() ? get_if<Masked>()->mask : ir::Value(); }

Shape Object::integers() const {
  if (const Tensor* array = get_if<Tensor>()) return to_integers(*array);
  Shape values;
  if (is<Masked>()) {
    if (!is_integer(tensor().dtype())) fail_as_not("a whole number");
    if (!tensor().type().is_static()) needs_static("a size or an axis must be known before the run");
    for (const std::optional<int64_t> value : ir::known_elements(tensor())) {
      if (!value) needs_static("a size or an axis must be known before the run");
      values.push_back(*value);
    }
  } else if (is<List>()) {
    for (const Object& item : items()) values.push_back(item.integer());
  } else {
    values.push_back(integer());
  }
  return values;
}

const Object& Object::operator[](std::string_view key) const {
  static const Object none;
  if (!is<Dict>()) return none;
  const auto found = entries().find(key);
  return found == entries().end() ? none : found->second;
}

List Object::leaves() const {
  List leaves;
  add_leaves(*this, leaves);
  return leaves;
}

Object Object::replacing(FunctionRef<std::optional<Object>(const Object&)> replace) const {
  if (std::optional<Object> replacement = replace(*this)) return std::move(*replacement);
  if (is<List>()) {
    List copy = items();
    for (Object& item : copy) item = item.replacing(replace);
    return copy;
  }
  if (is<Dict>()) {
    Dict copy = entries();
    for (auto& entry : copy) entry.second = entry.second.replacing(replace);
    return copy;
  }
  if (!is<Range>()) return *this;
  const List bounds = get_if<Range>()->bounds->replacing(replace).items();
  if (bounds.size() != 3) fail("a slice must have a start, a stop and a step");
  return range(bounds[0], bounds[1], bounds[2]);
}

std::string Object::describe() const {
  constexpr size_t kLongestText = 60;
  if (is_none()) return "None";
  if (is<bool>()) return flag() ? "True" : "False";
  if (is_number()) return fmt::format("{}", real());
  if (is<std::string>()) return "the text " + quote(text().substr(0, kLongestText));
  if (is<List>()) return fmt::format("a list of {}", items().size());
  if (is<Dict>()) return "a dictionary";
  if (is<Masked>()) return "the tensor " + to_string(tensor().type());
  if (is<Symbol>()) return quote(get_if<Symbol>()->name);
  return is<Range>() ? "a slice" : is<Ellipsis>() ? "an ellipsis" : "an array";
}

std::optional<Tensor> array_of(const Object& numbers) {
  Shape shape;
  for (const Object* part = &numbers; part && part->is<List>();) {
    shape.push_back(std::ssize(part->items()));
    part = part->items().empty() ? nullptr : part->items().data();
  }
  if (!has_shape(numbers, shape)) return {};
  const List leaves = numbers.leaves();
  const bool is_real = std::ranges::any_of(leaves, &Object::is<double>);
  Tensor array(is_real ? DType::F64 : DType::I64, shape);
  if (is_real) {
    std::ranges::transform(leaves, array.data<double>(), &Object::real);
  } else {
    std::ranges::transform(leaves, array.data<int64_t>(), &Object::integer);
  }
  const bool is_logical = !leaves.empty() && std::ranges::all_of(leaves, &Object::is<bool>);
  return is_logical ? convert(array, DType::Bool) : array;
}

DType dtype_named(const Object& name) {
  std::string_view text = name.is<Symbol>() ? name.get_if<Symbol>()->name : name.text();
  text = text.substr(text.rfind('.') + 1);
  if (text == "float") return DType::F32;
  if (text == "double") return DType::F64;
  if (text == "int") return DType::I64;
  for (auto dtype = DType::Bool; dtype != DType::List; dtype = DType(static_cast<int>(dtype) + 1)) {
    if (name_of(dtype) == text) return dtype;
  }
  unsupported("the dtype {} is not supported", quote(text));
}

}  // namespace thaw::keras
