#include "backends/cpu/layers/panels.h"

#include <fmt/core.h>

#include "backends/cpu/layers/narrow_panels.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {

PanelLayout::PanelLayout(int64_t columns, int64_t depth, Arithmetic arithmetic)
    : gemm(gemm_kernels(arithmetic)),
      columns(columns),
      depth(ceil_div(depth, numbers_per_word(arithmetic))),
      vectors(ceil_div(columns, gemm.lanes)),
      count(ceil_div(columns, gemm.max_panel_width)) {
  // An even count is easier to share between threads, and a tile of three quarters of the width is as fast.
  if (count % 2 == 1 && 4 * columns >= 3 * (count + 1) * gemm.max_panel_width) ++count;
  width = ceil_div(vectors, count) * gemm.lanes;
}

void pack_rows(MatrixView source, int64_t rows, int64_t columns, int64_t width, float* out) {
  if (source.column_stride != 1) {
    transpose(source.data, source.column_stride, columns, rows, out, width);
    if (columns == width) return;
    source = {out, width, 1};
  }
  for (int64_t row = 0; row < rows; ++row, out += width) {
    const float* from = source.data + row * source.row_stride;
    if (from != out) std::copy_n(from, columns, out);
    std::fill(out + columns, out + width, 0.0F);
  }
}

PackedMatrix::PackedMatrix(Context& context, const Tensor& tensor, Source source)
    : source_(std::move(source)),
      layout_(source_.columns, std::ssize(source_.run_offsets) * source_.depth, source_.arithmetic),
      runs_(source_.arithmetic == Arithmetic::Float32 ? std::ssize(source_.run_offsets) : 1),
      depth_(source_.arithmetic == Arithmetic::Float32 ? source_.depth : layout_.depth),
      groups_(source_.groups),
      packing_tasks_(
          context.task_count(static_cast<double>(bytes()), runs_ * ceil_div(depth_, kPackingStrip))) {
  cut_into_chunks(context.cache_bytes);
  if (!tensor.defined()) return;

  std::string key =
      fmt::format("panels {} {} {} {} {} {} {} {} {} {}:", static_cast<int>(source_.arithmetic),
                  source_.grid.flip, source_.grid.zero, layout_.gemm.lanes, source_.depth, source_.columns,
                  groups_, source_.row_stride, source_.column_stride, source_.group_stride);
  for (int64_t offset : source_.run_offsets) key += fmt::format("{} ", offset);
  const int64_t scale_floats =
      has_integer_sums(source_.arithmetic) ? 2 * layout_.vectors * layout_.gemm.lanes : 0;
  data_ =
      context.weights.get<float>(tensor, key, groups_ * layout_.floats() + scale_floats, [&](float* packed) {
        if (source_.arithmetic != Arithmetic::Float32) return pack_narrow(context.threads, tensor, packed);
        pack(context.threads, tensor.data<float>(), packed);
      });
}

// They follow the panels.
template <class Float>
ColumnScales<Float> PackedMatrix::column_scales(Float* packed) const {
  if (!has_integer_sums(source_.arithmetic)) return {};
  return {packed + layout_.floats(), packed + layout_.floats() + layout_.vectors * layout_.gemm.lanes};
}

const float* PackedMatrix::column_sums() const { return column_scales(data_.get()).sums; }

void PackedMatrix::pack_narrow(const ThreadBudget& threads, const Tensor& values, float* packed) const {
  threads.parallel_for(layout_.count, [&](int64_t panel, int) {
    const int64_t first = layout_.first_column(panel);
    pack_narrow_panel(values, source_, first, layout_.columns_of(panel), layout_.width_of(panel),
                      packed + layout_.offset_of(panel), column_scales(packed).from(first));
  });
}

// Strips of rows go through all the panels, so that the source is read in order.
void PackedMatrix::pack(const ThreadBudget& threads, const float* values, float* packed) const {
  const int64_t strips = ceil_div(depth_, kPackingStrip);
  threads.parallel_for(packing_tasks_, [&](int64_t task, int) {
    for (auto [strip, end] = share(runs_ * strips, packing_tasks_, task); strip < end; ++strip) {
      const int64_t run = strip / strips, row = strip % strips * kPackingStrip;
      for (int64_t index = 0; index < panel_count(); ++index) {
        const auto [group, panel] = std::div(index, layout_.count);
        const MatrixView matrix{values + group * source_.group_stride + source_.run_offsets[run],
                                source_.row_stride, source_.column_stride};
        pack_rows(matrix.from(row, layout_.first_column(panel)), std::min(kPackingStrip, depth_ - row),
                  layout_.columns_of(panel), layout_.width_of(panel),
                  packed + panel_offset(index) + (run * depth_ + row) * layout_.width_of(panel));
      }
    }
  });
}

void PackedMatrix::cut_into_chunks(int64_t cache_bytes) {
  // The cache also holds the next chunk, as it arrives, and the left operand.
  // Integer sums cannot be added to the output, so they are made in one pass.
  const int64_t most_rows =
      has_integer_sums(source_.arithmetic) ? depth_ : cache_bytes / 8 / (layout_.width * kFloat);
  if (depth_ <= most_rows) {
    const int64_t count = std::max<int64_t>(ceil_div(runs_, most_rows / depth_), 1);
    for (int64_t i = 0; i < count; ++i) {
      const auto [first, end] = share(runs_, count, i);
      chunks_.push_back({first, end - first, 0, depth_});
    }
    return;
  }
  const int64_t count = ceil_div(depth_, most_rows);
  for (int64_t i = 0; i < runs_ * count; ++i) {
    const auto [first, end] = share(depth_, count, i % count);
    chunks_.push_back({i / count, 1, first, end - first});
  }
  if (chunks_.empty()) chunks_.push_back({0, 0, 0, 0});
}

int64_t PackedMatrix::first_channel(int64_t panel) const {
  return panel / layout_.count * layout_.columns + layout_.first_column(panel % layout_.count);
}

int64_t PackedMatrix::panel_offset(int64_t panel) const {
  return panel / layout_.count * layout_.floats() + layout_.offset_of(panel % layout_.count);
}

Lookahead PackedMatrix::first_chunk(int64_t panel, const float* packed) const {
  return {(packed ? packed : data_.get()) + panel_offset(panel),
          chunks_[0].runs * chunks_[0].rows * layout_.width_of(panel % layout_.count) * kFloat};
}

void PackedMatrix::multiply(const float* packed, std::span<const LeftRows> left, int64_t first_panel,
                            int64_t end_panel, Lookahead then) const {
  if (!packed) packed = data_.get();
  for (int64_t index = first_panel; index < end_panel; ++index) {
    const auto [group, panel] = std::div(index, layout_.count);
    const int64_t channel = first_channel(index);
    const float* weights = packed + panel_offset(index);
    const Lookahead next_panel =
        index + 1 == end_panel && then.bytes > 0 ? then : first_chunk((index + 1) % panel_count(), packed);

    for (const Chunk& chunk : chunks_) {
      const int64_t floats = chunk.runs * chunk.rows * layout_.width_of(panel);
      const float* next = weights + floats;
      const int64_t column = group * depth_ + chunk.first_row;
      for (const LeftRows& rows : left) {
        Product product{.a_stride = rows.stride,
                        .runs = chunk.runs,
                        .depth = chunk.rows,
                        .panel = weights,
                        .rows = rows.count,
                        .columns = layout_.columns_of(panel),
                        .store = rows.store.from_channel(channel),
                        .row_scales = rows.scales,
                        .column_scales = column_scales(packed).from(channel)};
        if (rows.table) {
          product.a_table = rows.table + chunk.first_run * rows.stride;
          product.a_offset = column;
        } else {
          product.a = rows.a + column;
        }
        if (&chunk != &chunks_.front()) product.store = product.store.adding_to_output();
        if (&chunk != &chunks_.back()) product.store = product.store.unfinished();
        if (&rows == &left.front())
          product.next_b = &chunk == &chunks_.back() ? next_panel : Lookahead{next, floats * kFloat};
        product.next_a =
            rows.next.part((index - first_panel) * std::ssize(chunks_) + (&chunk - chunks_.data()),
                           (end_panel - first_panel) * std::ssize(chunks_));
        layout_.gemm.multiply(product);
      }
      weights = next;
    }
  }
}

}  // namespace thaw::cpu
