#pragma once

// This layer holds the work that has no place in the core: plain functions on tensors, for text, tables,
// sparse structure, images, sound and matrices. Each checks its operands, whatever they are. In the helpers
// below, `what` names the operand for an error message.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/convert.h"
#include "base/error.h"
#include "base/memory_limit.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "thaw/tensor.h"

namespace thaw::host_ops {

using Tensors = std::vector<Tensor>;
using Integers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

void expect_rank(const Tensor& tensor, int rank, std::string_view what);
void expect_shape(const Tensor& tensor, const Shape& shape, std::string_view what);

// The only element.
int64_t integer_of(const Tensor& tensor, std::string_view what);
double real_of(const Tensor& tensor, std::string_view what);

// The elements of a vector.
Integers integers_of(const Tensor& tensor, std::string_view what);

// Where each row of a ragged tensor starts, and then `count`, the number of its values.
Integers row_splits_of(const Tensor& tensor, int64_t count);

Tensor integer_tensor(const Integers& values, Shape shape, DType dtype = DType::I64);
Tensor integer_vector(const Integers& values, DType dtype = DType::I64);
Tensor string_vector(Strings values);

// Between tensors of one dtype, within their bounds.
void copy_elements(const Tensor& from, int64_t first, int64_t count, Tensor& to, int64_t position);

// Roughly what any work on a short string takes.
inline constexpr double kCyclesPerString = 60;

// The results of `function` on each string of `text`, in the same shape. Several threads may call it.
template <class Result, class Function>
Tensor map_strings(const Tensor& text, const Function& function) {
  Tensor results(dtype_of<Result>, text.shape());
  const std::string* const items = text.data<std::string>();
  Result* const result = results.data<Result>();
  for_each_range(text.size(), kCyclesPerString, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) result[i] = function(claimed(items[i]));
  });
  return results;
}

}  // namespace thaw::host_ops
