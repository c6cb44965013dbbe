#include "host_ops/operands.h"

namespace thaw::host_ops {
namespace {

void expect_one_element(const Tensor& tensor, std::string_view what) {
  if (tensor.size() != 1) fail("{} must be a scalar, but has shape {}", what, to_string(tensor.shape()));
}

}  // namespace

void expect_rank(const Tensor& tensor, int rank, std::string_view what) {
  if (tensor.rank() != rank)
    fail("{} must have rank {}, not shape {}", what, rank, to_string(tensor.shape()));
}

void expect_shape(const Tensor& tensor, const Shape& shape, std::string_view what) {
  if (tensor.shape() != shape) {
    fail("{} must have shape {}, not {}", what, to_string(shape), to_string(tensor.shape()));
  }
}

int64_t integer_of(const Tensor& tensor, std::string_view what) {
  expect_one_element(tensor, what);
  return to_integers(tensor)[0];
}

double real_of(const Tensor& tensor, std::string_view what) {
  expect_one_element(tensor, what);
  return to_doubles(tensor)[0];
}

Integers integers_of(const Tensor& tensor, std::string_view what) {
  expect_rank(tensor, 1, what);
  return to_integers(tensor);
}

Integers row_splits_of(const Tensor& tensor, int64_t count) {
  Integers splits = integers_of(tensor, "the row splits");
  if (splits.empty() || splits.front() != 0 || splits.back() != count ||
      !std::is_sorted(splits.begin(), splits.end())) {
    fail("the row splits must rise from 0 to the number of values, which is {}", count);
  }
  return splits;
}

Tensor integer_tensor(const Integers& values, Shape shape, DType dtype) {
  return convert(Tensor::of(std::move(shape), values), dtype);
}

Tensor integer_vector(const Integers& values, DType dtype) { return convert(Tensor::vector(values), dtype); }

Tensor string_vector(Strings values) {
  Tensor vector(DType::String, {std::ssize(values)});
  std::move(values.begin(), values.end(), vector.data<std::string>());
  return vector;
}

void copy_elements(const Tensor& from, int64_t first, int64_t count, Tensor& to, int64_t position) {
  if (to.dtype() == DType::String) {
    const auto items = from.values<std::string>().subspan(first, count);
    std::ranges::for_each(items, claimed);
    std::ranges::copy(items, to.data<std::string>() + position);
  } else {
    const size_t width = size_of(to.dtype());
    std::copy_n(from.bytes() + first * width, count * width, to.bytes() + position * width);
  }
}

}  // namespace thaw::host_ops
