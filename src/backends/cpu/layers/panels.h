#pragma once

// Matrices packed for the register tile.

#include "backends/cpu/context.h"
#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// How the columns of a product's right operand are cut into panels of the register tile's width.
struct PanelLayout {
  PanelLayout(int64_t columns, int64_t depth, Arithmetic arithmetic = Arithmetic::Float32);

  int64_t first_column(int64_t panel) const { return vectors * panel / count * gemm.lanes; }
  int64_t width_of(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }
  int64_t columns_of(int64_t panel) const { return std::min(width_of(panel), columns - first_column(panel)); }
  int64_t offset_of(int64_t panel) const { return first_column(panel) * depth; }
  int64_t floats() const { return vectors * gemm.lanes * depth; }

  GemmKernels gemm;
  int64_t columns;
  int64_t depth;
  int64_t vectors;
  int64_t count;
  int64_t width;  // Of the widest.
};

// How many rows of a matrix are packed at a time.
inline constexpr int64_t kPackingStrip = 16;

// A matrix in memory, with strides in floats, of which one is 1.
struct MatrixView {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  MatrixView from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// Copies [rows, columns] to rows of `width` floats, padded with zeros.
void pack_rows(MatrixView source, int64_t rows, int64_t columns, int64_t width, float* out);

// Rows of a left operand, as in Product, and where their results go.
struct LeftRows {
  const float* a = nullptr;
  const float* const* table = nullptr;
  int64_t stride = 0;
  int64_t count = 0;
  Store store;
  Lookahead next;  // The left operand that the caller will multiply next.
  const RowScale* scales = nullptr;
};

// A layer's right operand: for each group, a matrix of [runs * depth, columns].
class PackedMatrix {
 public:
  struct Source {
    std::vector<int64_t> run_offsets;  // Where in the tensor each run's first row starts.
    int64_t depth;
    int64_t columns;
    int64_t groups;
    int64_t row_stride;
    int64_t column_stride;
    int64_t group_stride;
    // Another needs one group and known values. The left operand is then one run of words.
    Arithmetic arithmetic = Arithmetic::Float32;
    ByteGrid grid = {};  // If the tensor is of bytes, which are packed less their zero point.
  };

  // If the tensor is not defined(), the caller packs the values of each call.
  PackedMatrix(Context& context, const Tensor& tensor, Source source);

  void pack(const ThreadBudget& threads, const float* values, float* packed) const;

  int64_t panel_count() const { return groups_ * layout_.count; }
  int64_t bytes() const { return groups_ * layout_.floats() * kFloat; }
  int64_t words_per_row() const { return layout_.depth; }
  int64_t first_channel(int64_t panel) const;
  const float* column_sums() const;  // In integers.

  // Group g reads columns [g * depth, (g + 1) * depth) of each run. Stores are given for channel 0.
  // Its last chunk prefetches `then`, or by default the following panel.
  void multiply(const float* packed, std::span<const LeftRows> left, int64_t first_panel, int64_t end_panel,
                Lookahead then = {}) const;

  // What a product that starts at the panel reads first.
  Lookahead first_chunk(int64_t panel, const float* packed = nullptr) const;

 private:
  // A stretch of the inner dimension whose slice of a panel is small enough to stay in cache.
  struct Chunk {
    int64_t first_run, runs;
    int64_t first_row, rows;
  };

  void pack_narrow(const ThreadBudget& threads, const Tensor& values, float* packed) const;
  template <class Float>
  ColumnScales<Float> column_scales(Float* packed) const;
  void cut_into_chunks(int64_t cache_bytes);
  int64_t panel_offset(int64_t panel) const;

  Source source_;
  PanelLayout layout_;
  int64_t runs_;
  int64_t depth_;
  int64_t groups_;

  int64_t packing_tasks_;
  std::vector<Chunk> chunks_;
  std::shared_ptr<const float> data_;
};

}  // namespace thaw::cpu
