#pragma once

// Cutting and joining tensors along their first axis.

#include <span>

#include "thaw/tensor.h"

namespace thaw::io {

// These two share the tensor's elements. The second has no first axis.
Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count);
Tensor row_of(const Tensor& tensor, int64_t row);

// The inverse of row_of(): a first axis of 1 is added.
Tensor as_row(const Tensor& tensor);

// There is at least one part, and all agree in dtype and in their other sizes.
Tensor join_rows(std::span<const Tensor> parts);

Tensor repeat_rows(const Tensor& tensor, int64_t times);

Tensor gather_rows(const Tensor& tensor, std::span<const int64_t> rows);

}  // namespace thaw::io
