#pragma once

// The SIMD kernels that matter when weights change from call to call. The rules are those of kernels.h.

#include <span>

#include "backends/cpu/simd/fetcher.h"
#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// The nonzero elements of some rows, each with the offset in bytes of the panel's row that it multiplies.
struct SparseRows {
  int32_t* ends;  // For each row.
  int32_t* offsets;
  float* values;
};

// sums[rows, columns] += a * panel. Rows of the panel and of the sums are SparseKernels::panel_width long.
struct SparseProduct {
  SparseRows a;
  int64_t rows;
  const float* panel;
  int64_t columns;
  float* sums;
  bool starts;                  // Whether the sums start from zero.
  std::span<Fetcher> fetchers;  // Advanced once for each row.
};

struct SparseKernels {
  int64_t panel_width;
  int64_t (*count_nonzeros)(const float* x, int64_t count);
  // Appends the rows from `first_row` on. May write a vector's worth beyond the last element.
  void (*compress)(const float* x, int64_t stride, int64_t first_row, int64_t rows, int64_t columns,
                   SparseRows out);
  void (*multiply)(const SparseProduct& product);
  void (*store_rows)(const float* sums, int64_t rows, int64_t columns, const Store& store);
};

// sums[rows, columns] += the transpose of a[depth, rows] times b[depth, columns]. The rows of b and of the
// sums are `columns` long, which is a whole number of aligned vectors and at most one panel.
struct OuterProduct {
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t depth;
  int64_t rows;
  int64_t columns;
  float* sums;
  std::span<Fetcher> fetchers;  // Advanced once for every kOuterTileRows rows, or a little less often.
};
inline constexpr int64_t kOuterTileRows = 6;
using OuterKernel = void (*)(const OuterProduct& product);

// See ir/training.h for both.
struct AdamBlock {
  const float* in[3];  // Weights, mean and mean square, as are the outputs, which may be the same.
  float* out[3];
  const float* gradient;
  float step_size, mean_rate, square_rate, epsilon;
};
struct DropoutBlock {
  const float* x;
  float* out;
  uint32_t key, first, threshold;
  float scale;
};

// One step of ir/lstm.h for some examples, in dense rows.
struct LstmCells {
  int64_t rows, units;
  float* gates;  // Sums, which the forward step activates in place.
  const float* cells_before;
  float* cells;
  float* outputs = nullptr;
};
struct LstmGradients {
  LstmCells forward;
  const float* outputs;
  float* cells;  // Of these cells, and then of those before.
  float* sums;   // May be the gates.
};

// For each of `count` pixels in a line, sums[c] += a[c] * b[c]. A stride of 0 stays on one pixel.
struct LineProducts {
  int64_t count, channels;
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;
  float* sums;
  int64_t sums_stride;
};

struct UpdateKernels {
  void (*lstm)(const LstmCells& step);
  void (*lstm_gradient)(const LstmGradients& gradients);
  void (*adam)(const AdamBlock& block, int64_t first, int64_t count);
  void (*dropout)(const DropoutBlock& block, int64_t first, int64_t count);
  void (*add_products)(const LineProducts& line);
};

SparseKernels sparse_kernels();
OuterKernel outer_kernel();
UpdateKernels update_kernels();

// to[column * to_stride + row] = from[row * from_stride + column].
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride);

bool all_finite(const float* x, int64_t count);

}  // namespace thaw::cpu
