// Making, viewing and copying tensors.

#include "thaw/tensor.h"

#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/memory_limit.h"
#include "base/shape.h"

namespace thaw {
namespace {

int64_t checked_size(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) fail("a tensor has rank {}, but the limit is {}", shape.size(), kMaxRank);
  if (!is_static(shape)) fail("the shape {} has a negative size", to_string(shape));
  const int64_t size = element_count(shape);
  if (size > max_tensor_bytes() / static_cast<int64_t>(size_of(dtype))) {
    fail("a {} tensor of shape {} would not fit in this machine's memory", name_of(dtype), to_string(shape));
  }
  return size;
}

std::shared_ptr<void> allocate_elements(DType dtype, size_t count) {
  if (!is_plain(dtype)) claim_memory(static_cast<double>(count * size_of(dtype)));
  if (dtype == DType::String) return std::shared_ptr<std::string[]>(new std::string[count]);
  if (dtype == DType::List) return std::shared_ptr<TensorList[]>(new TensorList[count]);
  return allocate(count * size_of(dtype));
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  data_ = allocate_elements(dtype, size_);
  owned_ = true;
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<void> data)
    : data_(std::move(data)), shape_(std::move(shape)), size_(checked_size(dtype, shape_)), dtype_(dtype) {}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (is_plain(dtype)) std::memset(tensor.bytes(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor view(dtype_, std::move(shape), data_);
  if (view.size_ != size_) fail("cannot reshape {} to {}", to_string(shape_), to_string(view.shape_));
  view.owned_ = owned_;
  return view;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  if (dtype_ == DType::String) {
    std::ranges::transform(values<std::string>(), copy.data<std::string>(), claimed);
  } else if (dtype_ == DType::List) {
    std::ranges::copy(values<TensorList>(), copy.data<TensorList>());
  } else {
    std::copy_n(bytes(), byte_size(), copy.bytes());
  }
  return copy;
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != dtype_) fail("expected a {} tensor, but got {}", name_of(dtype), name_of(dtype_));
}

void Tensor::expect_size(size_t size) const {
  if (static_cast<int64_t>(size) != size_) {
    fail("expected a tensor of {} element(s), but its shape is {}", size, to_string(shape_));
  }
}

}  // namespace thaw
