#include "data/formats.h"

#include <numeric>

#include "base/error.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

bool fits(const Shape& wanted, const Shape& given) {
  return std::ranges::equal(wanted, given, [](int64_t a, int64_t b) { return a == kUnknown || a == b; });
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// Sizes of 1 may come and go, a line may be folded, and anything may become a line.
std::optional<Shape> reshaped_to(Shape wanted, const Shape& given) {
  if (fits(wanted, given)) return given;
  const Shape sizes = squeezed(given);
  if (fits(squeezed(wanted), sizes)) {
    auto next = sizes.begin();
    for (int64_t& size : wanted) size = size == 1 ? 1 : *next++;
    return wanted;
  }
  if (sizes.size() > 1 && (squeezed(wanted).size() > 1 || !is_static(wanted))) return {};
  if (std::ranges::count(wanted, kUnknown) == 1) {
    int64_t& open = *std::ranges::find(wanted, kUnknown);
    open = 1;
    open = element_count(given) / std::max<int64_t>(element_count(wanted), 1);
  }
  return element_count(wanted) == element_count(given) ? std::optional(wanted) : std::nullopt;
}

// The ranks and sizes of the values, which tell one batch from another.
Shape batch_key(const std::vector<Tensor>& values) {
  Shape key;
  for (const Tensor& value : values) {
    key.push_back(value.rank());
    key.insert(key.end(), value.shape().begin(), value.shape().end());
  }
  return key;
}

}  // namespace

const Field* sole_field(const std::vector<Field>& fields) {
  if (fields.size() == 1 && fields[0].need != Field::Need::Feature) return &fields[0];
  if (std::ranges::count(fields, Field::Need::Required, &Field::need) != 1) return nullptr;
  return &*std::ranges::find(fields, Field::Need::Required, &Field::need);
}

std::optional<Shape> fitted_shape(const Shape& example, const Field& field) {
  if (!field.shape) return example;
  const Shape& whole = *field.shape;
  if (!whole.empty()) {
    if (std::optional<Shape> shape = reshaped_to({whole.begin() + 1, whole.end()}, example)) return shape;
  }
  // With no batch axis. A line is not folded into an open shape, where it could pass for several examples.
  return is_static(whole) || fits(whole, example) ? reshaped_to(whole, example) : std::nullopt;
}

Tensor fitted(const Tensor& rows, const Field& field) {
  const Shape example(rows.shape().begin() + 1, rows.shape().end());
  std::optional<Shape> shape = fitted_shape(example, field);
  if (!shape) {
    fail("{} has shape {} in an example, but the model takes {}", quote(field.name), to_string(example),
         to_string(*field.shape));
  }
  shape->insert(shape->begin(), rows.dim(0));
  if ((rows.dtype() == DType::String) != (field.dtype == DType::String)) {
    fail("{} holds {}, but the model takes {}", quote(field.name),
         rows.dtype() == DType::String ? "text" : "numbers", name_of(field.dtype));
  }
  try {
    return io::convert_losslessly(rows.reshaped(*shape), field.dtype);
  } catch (const Error& error) {
    fail("in {}, {}", quote(field.name), error.what());
  }
}

Examples decode_each(int64_t count, const Request& request, FunctionRef<void(int64_t, Row&)> decode) {
  Examples examples;
  examples.kept.resize(request.options.keep.size());
  std::map<Shape, size_t> batch_by_key;
  std::vector<std::vector<std::vector<Tensor>>> parts;  // By batch, field and row.
  for (int64_t index = 0; index < count; ++index) {
    Row row{std::vector<Tensor>(request.fields.size()), std::vector<Tensor>(examples.kept.size())};
    try {
      decode(index, row);
      const size_t batch = batch_by_key.try_emplace(batch_key(row.values), parts.size()).first->second;
      if (batch == parts.size()) {
        parts.emplace_back(row.values.size());
        examples.batches.emplace_back();
      }
      examples.batches[batch].rows.push_back(index);
      for (size_t i = 0; i < row.values.size(); ++i) parts[batch][i].push_back(std::move(row.values[i]));
    } catch (const Error& error) {
      examples.faults[index] = error.what();
    }
    for (size_t i = 0; i < row.kept.size(); ++i) examples.kept[i].push_back(std::move(row.kept[i]));
  }
  for (size_t batch = 0; batch < parts.size(); ++batch) {
    for (const std::vector<Tensor>& rows : parts[batch])
      examples.batches[batch].values.push_back(rows[0].defined() ? io::join_rows(rows) : Tensor());
  }
  return examples;
}

Examples decode_together(int64_t count, const Request& request,
                         FunctionRef<std::vector<Tensor>(int64_t first, int64_t count)> decode) {
  try {
    Batch batch{std::vector<int64_t>(count), decode(0, count)};
    std::iota(batch.rows.begin(), batch.rows.end(), 0);
    return {.batches = {std::move(batch)}};
  } catch (const Error&) {
    return decode_each(count, request, [&](int64_t index, Row& row) { row.values = decode(index, 1); });
  }
}

}  // namespace thaw::data
