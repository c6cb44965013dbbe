// A task packs a block of the right operand that stays in the level-2 cache, and takes strips of the left one
// through it, fetching the next strip and the next block as it goes.

#include "backends/cpu/products/product.h"
#include "backends/cpu/simd/maps.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kDeepestChunk = 400;
constexpr int64_t kStripRows = 48;

// One call of the kernel. Fetches come between calls, and only a few at a time go unnoticed.
constexpr int64_t kTileRows = 6;

}  // namespace

DenseProduct::DenseProduct(const Context& context, const ProductShape& shape)
    : shape_(shape), layout_(shape.columns, shape.depth), chunks_(ceil_div(shape.depth, kDeepestChunk)) {
  constexpr int64_t kMostRows = 2048;
  const int64_t panel_bytes = ceil_div(shape.depth, chunks_) * layout_.width * kFloat;
  const double cycles = 0.5 * shape.batch * shape.rows * shape.depth * layout_.vectors;
  const int64_t threads = context.task_count(cycles, context.threads.size());
  column_blocks_ = ceil_div(layout_.count, std::max<int64_t>(context.cache_bytes / 3 / panel_bytes, 1));
  row_blocks_ = ceil_div(shape.rows, kMostRows);

  // Cutting a block's longest side repeats the least reading. Cutting the depth adds a pass over the sums.
  const auto items = [&] { return shape.batch * row_blocks_ * column_blocks_ * depth_blocks_; };
  while (!is_balanced(items(), threads)) {
    const int64_t rows = shape.rows >= 2 * kTileRows * (row_blocks_ + 1) ? shape.rows / row_blocks_ : 0;
    const int64_t columns = column_blocks_ < layout_.count ? shape.columns / column_blocks_ : 0;
    const int64_t depth = shape.batch == 1 && depth_blocks_ < chunks_ ? shape.depth / depth_blocks_ / 4 : 0;
    if (std::max({rows, columns, depth}) == 0) break;
    ++(depth > std::max(rows, columns) ? depth_blocks_ : rows > columns ? row_blocks_ : column_blocks_);
  }
  tasks_ = shape.batch == 1 && threads > 1 ? items() : context.task_count(cycles, items());
}

size_t DenseProduct::scratch_bytes() const {
  const int64_t block_width = ceil_div(layout_.count, column_blocks_) * layout_.width;
  return round_up(ceil_div(shape_.depth, chunks_), 16) * (block_width + kStripRows) * kFloat;
}

size_t DenseProduct::shared_bytes() const {
  return depth_blocks_ > 1 ? depth_blocks_ * shape_.rows * shape_.columns * kFloat : 0;
}

void DenseProduct::run(const Workspace& workspace, FunctionRef<Matrices(int64_t)> batch) const {
  const int64_t items = shape_.batch * depth_blocks_ * row_blocks_ * column_blocks_;
  workspace.threads.parallel_for(tasks_, [&](int64_t task, int worker) {
    for (auto [item, end] = share(items, tasks_, task); item < end; ++item) {
      const int64_t outer = item / column_blocks_ / row_blocks_, depth_block = outer % depth_blocks_;
      const auto [first_panel, end_panel] = share(layout_.count, column_blocks_, item % column_blocks_);
      const auto [first_row, end_row] = share(shape_.rows, row_blocks_, item / column_blocks_ % row_blocks_);
      const auto [first_chunk, end_chunk] = share(chunks_, depth_blocks_, depth_block);
      Matrices matrices = batch(outer / depth_blocks_);
      if (depth_blocks_ > 1)
        matrices.store = {workspace.shared + depth_block * shape_.rows * shape_.columns, shape_.columns};
      multiply(matrices, {first_row, end_row, first_panel, end_panel, first_chunk, end_chunk},
               workspace.scratch(worker));
    }
  });
  if (depth_blocks_ > 1) add_partial_sums(workspace, batch(0).store);
}

void DenseProduct::multiply(const Matrices& matrices, const Block& block, float* scratch) const {
  const auto& [a, b, store] = matrices;
  const int64_t first_column = layout_.first_column(block.first_panel);
  const int64_t width = layout_.first_column(block.end_panel) - first_column;
  const int64_t panels = block.end_panel - block.first_panel;
  const int64_t rows = block.end_row - block.first_row;
  const int64_t strips = ceil_div(rows, kStripRows);
  const int64_t calls_per_strip = panels * ceil_div(std::min(rows, kStripRows), kTileRows);

  for (int64_t chunk = block.first_chunk; chunk < block.end_chunk; ++chunk) {
    const auto [k, next_k] = share(shape_.depth, chunks_, chunk);
    const int64_t depth = next_k - k;
    const int64_t next_depth = chunk + 1 < block.end_chunk ? std::min(depth, shape_.depth - next_k) : 0;
    const auto packed_panel = [&](int64_t panel) {
      return scratch + (layout_.first_column(panel) - first_column) * depth;
    };
    // A few rows at a time, so that a matrix that is not transposed is read in order.
    const int64_t band = b.column_stride == 1 ? kPackingStrip : depth;
    for (int64_t row = 0; row < depth; row += band) {
      for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
        pack_rows(b.from(k + row, layout_.first_column(panel)), std::min(band, depth - row),
                  layout_.columns_of(panel), layout_.width_of(panel),
                  packed_panel(panel) + row * layout_.width_of(panel));
      }
    }
    Fetcher next_block =
        fetcher_for(b.from(next_k, first_column), next_depth, std::min(width, shape_.columns - first_column),
                    rows / kTileRows * panels);

    Store pass = chunk == block.first_chunk ? store : store.adding_to_output();
    if (chunk + 1 < block.end_chunk) pass = pass.unfinished();
    pass.in_cache = false;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int64_t top = block.first_row + strip * kStripRows;
      const int64_t count = std::min(kStripRows, block.end_row - top);
      MatrixView left = a.from(top, k);
      if (a.column_stride != 1) {
        float* const copy = scratch + width * depth;
        pack_rows(left, count, depth, round_up(depth, 16), copy);
        left = {copy, round_up(depth, 16), 1};
      }
      Fetcher next_strip =
          strip + 1 < strips
              ? fetcher_for(a.from(top + count, k), std::min(kStripRows, block.end_row - top - count), depth,
                            calls_per_strip)
              : fetcher_for(a.from(block.first_row, next_k), std::min(kStripRows, rows), next_depth,
                            ceil_div(count, kTileRows) * panels);

      for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
        Product product{.a_stride = left.row_stride,
                        .depth = depth,
                        .panel = packed_panel(panel),
                        .columns = layout_.columns_of(panel)};
        const Store corner = pass.from_channel(layout_.first_column(panel));
        for (int64_t row = 0; row < count; row += product.rows) {
          // The kernel shares out the last rows evenly.
          product.rows = count - row < 2 * kTileRows ? count - row : kTileRows;
          product.a = left.from(row, 0).data;
          product.store = corner.from_row(top + row);
          next_block.advance();
          next_strip.advance();
          layout_.gemm.multiply(product);
        }
      }
    }
  }
}

void DenseProduct::add_partial_sums(const Workspace& workspace, const Store& store) const {
  const MapKernel add = float_kernel(ir::BinaryFn::Add);
  const SparseKernels kernels = sparse_kernels();
  const int64_t tasks = std::min<int64_t>(workspace.threads.size(), shape_.rows);
  workspace.threads.parallel_for(tasks, [&](int64_t task, int) {
    for (auto [row, end] = share(shape_.rows, tasks, task); row < end; ++row) {
      float* const sums = workspace.shared + row * shape_.columns;
      for (int64_t block = 1; block < depth_blocks_; ++block)
        add(sums, sums + block * shape_.rows * shape_.columns, nullptr, sums, shape_.columns);
      kernels.store_rows(sums, 1, shape_.columns, store.from_row(row));
    }
  });
}

}  // namespace thaw::cpu
