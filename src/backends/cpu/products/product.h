#pragma once

// Products of two matrices that are both computed, so that neither can be packed ahead of the run.

#include "backends/cpu/layers/panels.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {

struct ProductShape {
  int64_t batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

struct Matrices {
  MatrixView a;
  MatrixView b;
  Store store;
};

// Fetches [rows, columns] of the matrix, whichever way it lies in memory.
inline Fetcher fetcher_for(MatrixView matrix, int64_t rows, int64_t columns, int64_t steps) {
  return matrix.column_stride == 1 ? Fetcher(matrix.data, rows, matrix.row_stride, columns, steps)
                                   : Fetcher(matrix.data, columns, matrix.column_stride, rows, steps);
}

class DenseProduct {
 public:
  DenseProduct(const Context& context, const ProductShape& shape);

  size_t scratch_bytes() const;
  size_t shared_bytes() const;

  void run(const Workspace& workspace, FunctionRef<Matrices(int64_t index)> batch) const;

 private:
  struct Block {
    int64_t first_row, end_row;
    int64_t first_panel, end_panel;
    int64_t first_chunk, end_chunk;
  };

  void multiply(const Matrices& matrices, const Block& block, float* scratch) const;
  void add_partial_sums(const Workspace& workspace, const Store& store) const;

  ProductShape shape_;
  PanelLayout layout_;
  int64_t chunks_;  // Of the depth.
  int64_t row_blocks_ = 1, column_blocks_ = 1, depth_blocks_ = 1;
  int64_t tasks_;
};

// Skips the zeros of the left operand. After a ReLU and dropout, three quarters of the activations are zero,
// and so are their gradients.
class SparseLeftProduct {
 public:
  // Whether the product is large enough to repay a look at its zeros.
  static bool suits(const ProductShape& shape);

  SparseLeftProduct(const Context& context, const ProductShape& shape);

  size_t scratch_bytes() const;
  size_t shared_bytes() const;

  // False, with the output undefined, if there are too few zeros, or if one might meet a NaN or an infinity.
  bool run(const Workspace& workspace, const Matrices& matrices) const;

 private:
  bool has_enough_zeros(MatrixView a) const;
  SparseRows compressed(const Workspace& workspace, int64_t row_block, int64_t chunk) const;
  void compress(const Workspace& workspace, MatrixView a, int64_t row_block, int64_t chunk, int worker) const;
  bool multiply(const Workspace& workspace, const Matrices& matrices, int64_t item, int worker) const;
  std::pair<int64_t, int64_t> columns_of(int64_t panel) const;

  SparseKernels kernels_ = sparse_kernels();
  int64_t lanes_ = gemm_kernels().lanes;
  ProductShape shape_;
  int64_t chunk_depth_;
  int64_t chunks_;
  int64_t panels_;
  int64_t row_blocks_;
  int64_t block_rows_;
  int64_t block_capacity_;  // In elements.
};

}  // namespace thaw::cpu
