#pragma once

// The kernels that work along the rows or down the columns of a matrix. Strides count elements.

#include "backends/cpu/simd/kernels.h"
#include "reference/resample.h"

namespace thaw::cpu {

inline constexpr int64_t kMaxFoldedColumns = 1024;

// From x[rows, columns] to one result for each row, or for each of at most kMaxFoldedColumns columns.
using MatrixKernel = void (*)(const void* x, int64_t rows, int64_t stride, int64_t columns, void* out);

struct FoldKernels {
  MatrixKernel rows = nullptr;
  MatrixKernel columns = nullptr;
};

// Null for other types than bool and those of with_common_type(). A mean gives the sum.
FoldKernels fold_kernels(ir::ReduceFn fn, DType dtype);

// The int64 position of the first largest or smallest. As in TensorFlow, NaN never wins, and nor does an
// infinity at the losing end.
FoldKernels search_kernels(bool largest, DType dtype);

struct RowKernels {
  void (*softmax)(const float* x, int64_t rows, int64_t stride, int64_t columns, bool logarithm, float* out);
  // out = a + (b - a) * weight.
  void (*interpolate)(const float* a, const float* b, float weight, int64_t count, float* out);
  // The same for a row of pixels, each from the two at its `places`.
  void (*interpolate_pixels)(const float* x, int64_t stride, std::span<const reference::ResampleTap> places,
                             int64_t channels, float* out);
  // Repeats each of x[rows] along a row of out[rows, columns].
  void (*spread)(const float* x, int64_t rows, int64_t columns, float* out);
  // For rows too short to repay a call of memcpy each.
  void (*copy)(const float* x, int64_t stride, int64_t rows, int64_t columns, float* out, int64_t out_stride);
};

RowKernels row_kernels();

}  // namespace thaw::cpu
