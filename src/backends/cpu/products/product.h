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

// Skips whole rows of zeros, which is what the gradient of a masked token is: in the left operand or, if that
// is transposed, as for a kernel's gradient, in the right one.
class ZeroRowProduct {
 public:
  static bool suits(const ProductShape& shape);

  ZeroRowProduct(const Context& context, const ProductShape& shape, bool is_left_transposed);

  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t shared_bytes() const;

  // False, with the output untouched, if there are too few such rows, or if one would meet a NaN or an
  // infinity.
  bool run(const Workspace& workspace, const Matrices& matrices) const;

 private:
  int64_t candidates() const { return cuts_depth_ ? shape_.depth : shape_.rows; }
  int64_t left_floats() const;
  std::optional<std::vector<int64_t>> rows_to_keep(MatrixView matrix, int64_t length) const;
  void run_with_fewer_rows(const Workspace& workspace, const Matrices& matrices,
                           std::span<const int64_t> kept, int64_t step) const;
  bool run_with_less_depth(const Workspace& workspace, const Matrices& matrices,
                           std::span<const int64_t> kept, int64_t step) const;

  SparseKernels kernels_ = sparse_kernels();
  ProductShape shape_;
  bool cuts_depth_;
  std::vector<DenseProduct> smaller_;
  size_t scratch_bytes_ = 0;
  int64_t products_shared_floats_ = 0;
};

}  // namespace thaw::cpu
