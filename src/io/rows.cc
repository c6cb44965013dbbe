#include "io/rows.h"

#include "base/memory_limit.h"

namespace thaw::io {
namespace {

Tensor rows_as(const Tensor& tensor, int64_t first, Shape shape) {
  const size_t offset = first == 0 ? 0 : tensor.byte_size() / tensor.dim(0) * first;
  return {
      tensor.dtype(), std::move(shape), {tensor.storage(), const_cast<std::byte*>(tensor.bytes()) + offset}};
}

}  // namespace

Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  shape[0] = count;
  return rows_as(tensor, first, std::move(shape));
}

Tensor row_of(const Tensor& tensor, int64_t row) {
  return rows_as(tensor, row, {tensor.shape().begin() + 1, tensor.shape().end()});
}

Tensor as_row(const Tensor& tensor) {
  Shape shape = tensor.shape();
  shape.insert(shape.begin(), 1);
  return tensor.reshaped(std::move(shape));
}

Tensor join_rows(std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape();
  for (const Tensor& part : parts.subspan(1)) shape[0] += part.dim(0);
  Tensor joined(parts[0].dtype(), shape);
  if (joined.dtype() == DType::String) {
    std::string* next = joined.data<std::string>();
    for (const Tensor& part : parts)
      next = std::ranges::transform(part.values<std::string>(), next, claimed).out;
  } else {
    std::byte* next = joined.bytes();
    for (const Tensor& part : parts) next = std::copy_n(part.bytes(), part.byte_size(), next);
  }
  return joined;
}

Tensor repeat_rows(const Tensor& tensor, int64_t times) {
  return times == 0 ? slice_rows(tensor, 0, 0) : join_rows(std::vector(times, tensor));
}

Tensor gather_rows(const Tensor& tensor, std::span<const int64_t> rows) {
  std::vector<Tensor> parts = {slice_rows(tensor, 0, 0)};
  for (const int64_t row : rows) parts.push_back(slice_rows(tensor, row, 1));
  return join_rows(parts);
}

}  // namespace thaw::io
