#include "frontends/keras/layers/layer.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace thaw::keras {
namespace {

template <class Read>
auto read_setting(std::string_view key, const Object& value, Read read) {
  try {
    return std::invoke(read, value);
  } catch (const Error& error) {
    fail("for the setting {}, {}", quote(key), error.what());
  }
}

}  // namespace

bool Settings::flag(std::string_view key, bool fallback) const {
  return read_setting(key, config_[key].otherwise(fallback), &Object::flag);
}

int64_t Settings::integer(std::string_view key, const Object& fallback) const {
  return read_setting(key, config_[key].otherwise(fallback), &Object::integer);
}

double Settings::real(std::string_view key, const Object& fallback) const {
  return read_setting(key, config_[key].otherwise(fallback), &Object::real);
}

std::string Settings::text(std::string_view key, const Object& fallback) const {
  return read_setting(key, config_[key].otherwise(fallback), &Object::text);
}

Shape Settings::per_axis(std::string_view key, int count, const Object& fallback) const {
  return read_setting(key, config_[key].otherwise(fallback), [&](const Object& value) {
    const Shape sizes = value.is<List>() ? value.integers() : Shape(count, value.integer());
    if (sizes.size() != count) fail("{} numbers are needed, not {}", count, sizes.size());
    // Low enough that no product of two can overflow.
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0 || size > INT32_MAX; }))
      fail("{} is out of range", to_string(sizes));
    return sizes;
  });
}

std::string Settings::policy() const {
  const Object &given = config_["dtype"], &inner = given["config"];
  return read_setting(
      "dtype",
      inner["name"].otherwise(inner["mode"]).otherwise(given.is<Dict>() ? Object() : given).otherwise(""),
      &Object::text);
}

std::optional<DType> Settings::float_type() const {
  const std::string name = policy();
  for (const DType dtype : {DType::BF16, DType::F16, DType::F32, DType::F64}) {
    if (name.ends_with(name_of(dtype))) return dtype;
  }
  return {};
}

void Layer::add_weight(std::string weight_name, bool is_present) {
  if (is_present) weights.push_back({std::move(weight_name), true});
}

void Layer::add_statistic(std::string weight_name) { weights.push_back({std::move(weight_name), false}); }

const Layer* Layer::part(std::string_view attribute) const {
  const auto found = std::ranges::find(parts, attribute, &Part::attribute);
  return found == parts.end() ? nullptr : found->layer.get();
}

void Layer::expect_built_in(std::string_view setting) const {
  if (!config.entries().contains(setting)) refuse_as_custom();
}

void refuse_as_custom() {
  unsupported(
      "is not one of the built-in layers that Thaw reads, and the file does not hold its code\n"
      "export the model where its code is, with model.export(FOLDER), and give Thaw that SavedModel");
}

}  // namespace thaw::keras
