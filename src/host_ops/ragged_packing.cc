// A packed ragged tensor is a row of int64s and then its values: the number of levels, the values' rank and
// dtype, the number of rows, the lengths of each level's rows, and the values' inner sizes.

#include "host_ops/sparse.h"

namespace thaw::host_ops {
namespace {

void append(int64_t value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string_view take_bytes(std::string_view& rest, size_t count) {
  if (count > rest.size()) fail("a value is not an encoded ragged tensor");
  const std::string_view bytes = rest.substr(0, count);
  rest.remove_prefix(count);
  return bytes;
}

int64_t take_count(std::string_view& rest) {
  int64_t count = 0;
  take_bytes(rest, sizeof count).copy(reinterpret_cast<char*>(&count), sizeof count);
  if (count < 0) fail("a value is not an encoded ragged tensor");
  return count;
}

std::string pack_rows(std::span<const Integers> levels, const Tensor& values, int64_t begin, int64_t end) {
  std::string bytes;
  for (const int64_t field :
       Integers{std::ssize(levels), values.rank(), static_cast<int64_t>(values.dtype()), end - begin}) {
    append(field, bytes);
  }
  for (const Integers& splits : levels) {
    for (int64_t row = begin; row < end; ++row) append(splits[row + 1] - splits[row], bytes);
    begin = splits[begin];
    end = splits[end];
  }
  const auto inner = std::span(values.shape()).subspan(1);
  for (const int64_t size : inner) append(size, bytes);
  const int64_t width = element_count(inner);
  if (values.dtype() != DType::String) {
    const size_t row_size = width * size_of(values.dtype());
    return bytes.append(reinterpret_cast<const char*>(values.bytes()) + begin * row_size,
                        (end - begin) * row_size);
  }
  for (const std::string& item : values.values<std::string>().subspan(begin * width, (end - begin) * width)) {
    append(std::ssize(item), bytes);
    bytes += item;
  }
  return bytes;
}

// Stacks packed tensors as the rows of one that is a level deeper.
class Stack {
 public:
  Stack(int64_t depth, const Tensor& no_values)
      : levels_(depth + 1, {0}), dtype_(no_values.dtype()), shape_(no_values.shape()) {}

  void add(std::string_view rest) {
    const int64_t depth = take_count(rest);
    const int64_t rank = take_count(rest);
    if (depth + 1 != std::ssize(levels_) || take_count(rest) != static_cast<int64_t>(dtype_)) {
      fail("an encoded ragged tensor has another depth or dtype than expected");
    }
    if (rank != std::ssize(shape_)) {
      unsupported(
          "the model does not say that its ragged values have rank {}\nexport it with a fn_output_signature "
          "for tf.map_fn",
          rank);
    }
    int64_t rows = 1;
    for (Integers& splits : levels_) {
      const int64_t start = splits.back();
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t length = take_count(rest);
        if (length > INT64_MAX - splits.back()) fail("a ragged tensor has too many rows");
        splits.push_back(splits.back() + length);
      }
      rows = splits.back() - start;
    }
    Shape shape = {levels_.back().back()};
    while (shape.size() < shape_.size()) shape.push_back(take_count(rest));
    if (levels_[0].size() > 2 && !std::equal(shape.begin() + 1, shape.end(), shape_.begin() + 1)) {
      fail("the rows of a ragged tensor differ in their inner sizes");
    }
    shape_ = shape;
    if (dtype_ != DType::String) bytes_ += rest;
    while (dtype_ == DType::String && !rest.empty())
      strings_.emplace_back(take_bytes(rest, take_count(rest)));
  }

  Tensors finish() && {
    Tensors parts;
    for (const Integers& splits : levels_) parts.push_back(integer_vector(splits));
    if (dtype_ == DType::String) {
      parts.push_back(string_vector(std::move(strings_)).reshaped(shape_));
      return parts;
    }
    Tensor values(dtype_, shape_);
    if (values.byte_size() != bytes_.size()) fail("a value is not an encoded ragged tensor");
    bytes_.copy(reinterpret_cast<char*>(values.bytes()), bytes_.size());
    parts.push_back(values);
    return parts;
  }

 private:
  std::vector<Integers> levels_;
  DType dtype_;
  Shape shape_;
  std::string bytes_;
  Strings strings_;
};

}  // namespace

Tensor pack_ragged(std::span<const Tensor> parts, bool by_row) {
  const Tensor& values = parts.back();
  if (values.rank() == 0) unsupported("a scalar cannot be encoded as a ragged tensor");
  std::vector<Integers> levels(parts.size() - 1);
  int64_t rows = values.dim(0);
  for (size_t level = levels.size(); level-- > 0;) {
    levels[level] = row_splits_of(parts[level], rows);
    rows = std::ssize(levels[level]) - 1;
  }
  if (!by_row) return Tensor::scalar(pack_rows(levels, values, 0, rows));
  if (levels.empty()) fail("only a tensor with row splits can be encoded row by row");
  Strings packed;
  for (int64_t row = 0; row < rows; ++row) {
    packed.push_back(pack_rows(std::span(levels).subspan(1), values, levels[0][row], levels[0][row + 1]));
  }
  return string_vector(std::move(packed));
}

Tensors unpack_ragged(const Tensor& packed, int64_t depth, const Tensor& no_values) {
  Stack stack(depth, no_values);
  for (const std::string& item : packed.values<std::string>()) stack.add(item);
  Tensors parts = std::move(stack).finish();
  if (packed.rank() == 0) parts.erase(parts.begin());
  return parts;
}

}  // namespace thaw::host_ops
