// The left operand is compressed once, in blocks. A task then keeps a chunk of one panel of the right operand
// in the level-1 cache, and adds up the rows of it that each sparse row picks.

#include <unistd.h>

#include <atomic>

#include "backends/cpu/products/product.h"

namespace thaw::cpu {
namespace {

// A kernel that loads a vector for each FMA runs at about half the speed of the dense one.
constexpr double kHighestDensity = 0.48;

constexpr int64_t kTransposedRows = 16;

int64_t level_1_bytes() { return std::clamp<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10, 64 << 10); }

}  // namespace

bool SparseLeftProduct::suits(const ProductShape& shape) {
  // The compressed operand may take twice the memory of the plain one.
  constexpr int64_t kMostElements = 16 << 20;
  return shape.batch == 1 && shape.rows >= 32 && shape.depth >= 32 && shape.columns >= 256 &&
         shape.rows * shape.depth <= kMostElements;
}

SparseLeftProduct::SparseLeftProduct(const Context& context, const ProductShape& shape) : shape_(shape) {
  const int64_t row_bytes = kernels_.panel_width * kFloat;
  chunks_ = ceil_div(shape.depth, level_1_bytes() * 3 / 4 / row_bytes);
  chunk_depth_ = ceil_div(shape.depth, chunks_);
  panels_ = ceil_div(shape.columns, kernels_.panel_width);
  row_blocks_ = ceil_div(shape.rows, context.cache_bytes / 4 / row_bytes);
  while (!is_balanced(row_blocks_ * panels_, context.threads.size()) && shape.rows / (row_blocks_ + 1) >= 32)
    ++row_blocks_;
  block_rows_ = round_up(ceil_div(shape.rows, row_blocks_), 16);
  block_capacity_ = block_rows_ * chunk_depth_ + 16;
}

size_t SparseLeftProduct::scratch_bytes() const {
  return std::max((chunk_depth_ + block_rows_) * kernels_.panel_width, kTransposedRows * chunk_depth_) *
         kFloat;
}

size_t SparseLeftProduct::shared_bytes() const {
  return row_blocks_ * chunks_ * (block_rows_ + 2 * block_capacity_) * kFloat;
}

SparseRows SparseLeftProduct::compressed(const Workspace& workspace, int64_t row_block, int64_t chunk) const {
  float* const values =
      workspace.shared + (row_block * chunks_ + chunk) * (block_rows_ + 2 * block_capacity_);
  auto* const offsets = reinterpret_cast<int32_t*>(values + block_capacity_);
  return {offsets + block_capacity_, offsets, values};
}

std::pair<int64_t, int64_t> SparseLeftProduct::columns_of(int64_t panel) const {
  const auto [first, end] = share(ceil_div(shape_.columns, lanes_), panels_, panel);
  return {first * lanes_, std::min(end * lanes_, shape_.columns) - first * lanes_};
}

bool SparseLeftProduct::has_enough_zeros(MatrixView a) const {
  constexpr int64_t kSampledLines = 8;
  const bool by_rows = a.column_stride == 1;
  const int64_t lines = by_rows ? shape_.rows : shape_.depth, length = by_rows ? shape_.depth : shape_.rows;
  int64_t nonzeros = 0;
  for (int64_t i = 0; i < kSampledLines; ++i) {
    const int64_t line = lines * i / kSampledLines;
    nonzeros += kernels_.count_nonzeros((by_rows ? a.from(line, 0) : a.from(0, line)).data, length);
  }
  return nonzeros <= kHighestDensity * kSampledLines * length;
}

void SparseLeftProduct::compress(const Workspace& workspace, MatrixView a, int64_t row_block, int64_t chunk,
                                 int worker) const {
  const auto [top, bottom] = share(shape_.rows, row_blocks_, row_block);
  const auto [k, next_k] = share(shape_.depth, chunks_, chunk);
  const int64_t rows = bottom - top, depth = next_k - k;
  const SparseRows out = compressed(workspace, row_block, chunk);
  for (int64_t row = 0; row < rows; row += kTransposedRows) {
    const int64_t count = std::min(kTransposedRows, rows - row);
    MatrixView part = a.from(top + row, k);
    fetcher_for(part.from(count, 0), std::min(count, rows - row - count), depth, 1).advance();
    if (a.column_stride != 1) {
      pack_rows(part, count, depth, depth, workspace.scratch(worker));
      part = {workspace.scratch(worker), depth, 1};
    }
    kernels_.compress(part.data, part.row_stride, row, count, depth, out);
  }
}

bool SparseLeftProduct::multiply(const Workspace& workspace, const Matrices& matrices, int64_t item,
                                 int worker) const {
  const auto [row_block, panel] = std::div(item, panels_);
  const auto [top, bottom] = share(shape_.rows, row_blocks_, row_block);
  const auto [column, columns] = columns_of(panel);
  const Store store = matrices.store.from_channel(column).from_row(top);
  const int64_t rows = bottom - top;
  float* const packed = workspace.scratch(worker);
  float* const sums = packed + chunk_depth_ * kernels_.panel_width;

  Fetcher fetchers[] = {{}, {store.out, rows, store.out_stride, columns, rows * chunks_}};
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    const auto [k, next_k] = share(shape_.depth, chunks_, chunk);
    pack_rows(matrices.b.from(k, column), next_k - k, columns, kernels_.panel_width, packed);
    if (!all_finite(packed, (next_k - k) * kernels_.panel_width)) return false;

    // After the last chunk, this thread is likely to take the next panel.
    const bool last = chunk + 1 == chunks_;
    const auto [next_column, next_columns] = columns_of(last ? (panel + 1) % panels_ : panel);
    fetchers[0] =
        fetcher_for(matrices.b.from(last ? 0 : next_k, next_column), chunk_depth_, next_columns, rows);
    kernels_.multiply(
        {compressed(workspace, row_block, chunk), rows, packed, columns, sums, chunk == 0, fetchers});
  }
  kernels_.store_rows(sums, rows, columns, store);
  return true;
}

bool SparseLeftProduct::run(const Workspace& workspace, const Matrices& matrices) const {
  if (!has_enough_zeros(matrices.a)) return false;
  workspace.threads.parallel_for(row_blocks_ * chunks_, [&](int64_t block, int worker) {
    compress(workspace, matrices.a, block / chunks_, block % chunks_, worker);
  });
  std::atomic<bool> is_exact = true;
  workspace.threads.parallel_for(row_blocks_ * panels_, [&](int64_t item, int worker) {
    if (is_exact && !multiply(workspace, matrices, item, worker)) is_exact = false;
  });
  return is_exact;
}

}  // namespace thaw::cpu
