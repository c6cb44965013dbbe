// Direct convolution, forward and transposed, on the GEMM tile.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/layers/product_tiling.h"
#include "backends/cpu/layers/window_table.h"
#include "backends/cpu/simd/narrowing.h"

namespace thaw::cpu {
namespace {

class GemmConvolution final : public Layer {
 public:
  GemmConvolution(Context& context, const Geometry& g, const Tensor& filter, Epilogue epilogue,
                  Arithmetic arithmetic, bool transposed)
      : Layer(g, std::move(epilogue)),
        arithmetic_(arithmetic),
        narrow_(narrowing_kernel(arithmetic)),
        windows_(g, 0),
        matrix_(context, filter, source(transposed)),
        narrow_stride_(narrow_stride(matrix_.words_per_row())),
        block_(block_pixels(context, matrix_.bytes(),
                            narrow_ ? 2 * narrow_stride_
                                    : g.input_channels * std::min(volume(g.strides), volume(g.kernel)))) {
    const double cycles = gemm_convolution_cycles(context, g, arithmetic) * context.threads.size();
    tiling_ = tile_product(context, g.output_pixels(), matrix_.panel_count(), cycles, matrix_.bytes(),
                           g.input_channels, block_);
    block_ = std::min(block_, g.output_pixels());
  }

  int64_t weight_bytes() const override { return matrix_.bytes(); }
  Lookahead first_weights(const Tile& tile) const override { return matrix_.first_chunk(tile.first_part); }
  void pack(const ThreadBudget& threads, const float* filter, float* packed) const override {
    matrix_.pack(threads, filter, packed);
  }
  bool streams_rows() const override { return geometry_.is_flat(); }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const int64_t pixels = tile.end_unit - tile.first_unit;
    const int64_t blocks = ceil_div(pixels, block_);
    const int64_t first_channel = matrix_.first_channel(tile.first_part);
    for (int64_t block = 0; block < blocks; ++block) {
      const auto [begin, end] = share(pixels, blocks, block);
      const int64_t first = tile.first_unit + begin;
      LeftRows rows{.count = end - begin, .store = store_at(images, first, 0)};
      rows.next = tile.next_input.part(block, blocks);
      if (geometry_.is_pointwise()) {
        rows.a = images.input.at(first);
        rows.stride = images.input.stride;
        if (block + 1 < blocks && !images.input.in_cache)
          rows.next = {rows.a + rows.count * rows.stride, rows.count * rows.stride * kFloat};
      } else {
        rows.table = windows_.build(images.input, first, rows.count, scratch);
        rows.stride = rows.count;
      }
      if (narrow_) narrow(rows, scratch + windows_.scratch_bytes(block_));
      matrix_.multiply(images.computed.packed, {&rows, 1}, tile.first_part, tile.end_part,
                       block + 1 == blocks ? tile.next_weights : Lookahead{});
      activate(rows.store.from_channel(first_channel), rows.count,
               matrix_.first_channel(tile.end_part) - first_channel, scratch);
    }
  }

 private:
  std::string algorithm() const override {
    const std::string name = geometry_.is_pointwise() ? "gemm" : "indirect gemm";
    return narrow_ ? name + " in " + name_of(arithmetic_) : name;
  }

  size_t work_bytes() const override {
    return windows_.scratch_bytes(block_) +
           (narrow_ ? block_ * (narrow_stride_ * kFloat + sizeof(RowScale)) : 0);
  }

  void narrow(LeftRows& rows, std::byte* scratch) const {
    auto* const words = reinterpret_cast<float*>(scratch);
    auto* const scales = reinterpret_cast<RowScale*>(words + block_ * narrow_stride_);
    narrow_({rows.a, rows.table, rows.stride, rows.count, windows_.runs(), windows_.run_depth()},
            {words, narrow_stride_, scales});
    rows = {words, nullptr, narrow_stride_, rows.count, rows.store, rows.next, scales};
  }

  PackedMatrix::Source source(bool transposed) const {
    const int64_t channels = geometry_.output_channels;
    return {.run_offsets = windows_.run_offsets(),
            .depth = windows_.run_depth(),
            .columns = channels / geometry_.groups,
            .groups = geometry_.groups,
            .row_stride = transposed ? 1 : channels,
            .column_stride = transposed ? windows_.run_depth() : 1,
            .group_stride = channels / geometry_.groups,
            .arithmetic = arithmetic_};
  }

  Arithmetic arithmetic_;
  NarrowingKernel narrow_;  // Null for float32.
  WindowTable<float> windows_;
  PackedMatrix matrix_;
  int64_t narrow_stride_;
  int64_t block_;
};

// The output's pixels fall into phases, by their position modulo the strides. Each phase is a small forward
// convolution with the taps that reach it, so no zero is multiplied. A unit is a cell: one pixel per phase.
class TransposedConvolution final : public Layer {
 public:
  TransposedConvolution(Context& context, const Geometry& g, const Tensor& filter, Epilogue epilogue)
      : Layer(g, std::move(epilogue)), zeros_(g.input_channels) {
    for (int axis = 0; axis < 3; ++axis) cells_[axis] = ceil_div(g.output[axis], g.strides[axis]);
    for (int64_t i = 0; i < volume(g.strides); ++i) add_phase(context, Cursor(g.strides, i).at, filter);

    const int64_t units = g.batch * volume(cells_);
    const double cycles = arithmetic_cycles(units, volume(g.kernel) * g.input_channels / g.groups,
                                            g.output_channels / g.groups, g.groups);
    tiling_ = tile_product(context, units, phases_[0].matrix.panel_count(), cycles, weight_bytes_,
                           g.input_channels, kBlock);
  }

  double flops() const override {
    return Layer::flops() * geometry_.input_pixels() / geometry_.output_pixels();
  }

  int64_t weight_bytes() const override { return weight_bytes_; }

  void pack(const ThreadBudget& threads, const float* filter, float* packed) const override {
    for (const Phase& phase : phases_) phase.matrix.pack(threads, filter, packed + phase.offset);
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    for (int64_t first = tile.first_unit; first < tile.end_unit; first += kBlock) {
      for (const Phase& phase : phases_) {
        LeftRows storage[kBlock];
        const std::span rows(storage, gather_rows(images, phase, first,
                                                  std::min(kBlock, tile.end_unit - first), storage, scratch));
        const float* packed = images.computed.packed;
        phase.matrix.multiply(packed ? packed + phase.offset : nullptr, rows, tile.first_part, tile.end_part);
        const int64_t channel = phase.matrix.first_channel(tile.first_part);
        for (const LeftRows& row : rows) {
          activate(row.store.from_channel(channel), row.count,
                   phase.matrix.first_channel(tile.end_part) - channel, scratch);
        }
      }
    }
  }

 private:
  static constexpr int64_t kBlock = 96;

  struct Phase {
    Spatial start;
    std::vector<Spatial> shifts;  // For each tap, from a cell to the input pixel that it reads.
    int64_t offset;               // Among the packed floats of a computed filter.
    PackedMatrix matrix;
  };

  std::string algorithm() const override { return "transposed gemm"; }
  size_t work_bytes() const override { return volume(geometry_.kernel) * kBlock * sizeof(float*); }

  void add_phase(Context& context, const Spatial& start, const Tensor& filter) {
    const Geometry& g = geometry_;
    const int64_t columns = g.output_channels / g.groups;
    std::vector<Spatial> shifts;
    std::vector<int64_t> offsets;
    for (int64_t tap = 0; tap < volume(g.kernel); ++tap) {
      Spatial shift = Cursor(g.kernel, tap).at;
      bool reaches = true;
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t distance = start[axis] + g.pad_before[axis] - shift[axis] * g.dilations[axis];
        reaches &= distance % g.strides[axis] == 0;
        shift[axis] = distance / g.strides[axis];
      }
      if (!reaches) continue;
      shifts.push_back(shift);
      offsets.push_back(tap * columns * g.input_channels);
    }
    const int64_t depth = g.input_channels / g.groups;
    phases_.push_back({start, std::move(shifts), weight_bytes_ / kFloat,
                       PackedMatrix(context, filter,
                                    {std::move(offsets), depth, columns, g.groups, /*row_stride=*/1,
                                     /*column_stride=*/g.input_channels, /*group_stride=*/depth})});
    weight_bytes_ += phases_.back().matrix.bytes();
  }

  // One LeftRows for each row of cells, since a phase's pixels are evenly spaced only within a row.
  size_t gather_rows(const Images& images, const Phase& phase, int64_t first, int64_t count, LeftRows* rows,
                     std::byte* scratch) const {
    const Geometry& g = geometry_;
    auto* const table = reinterpret_cast<const float**>(scratch);
    const int64_t width = ceil_div(g.output[2] - phase.start[2], g.strides[2]);
    size_t found = 0;
    Cursor cursor(cells_, first);
    for (int64_t done = 0; done < count; done += cursor.left_in_row(), cursor.next_row()) {
      const auto [z, y, x] = cursor.at;
      const int64_t length = std::min(width - x, count - done);
      const int64_t row = row_start(g.output, cursor.image, z * g.strides[0] + phase.start[0],
                                    y * g.strides[1] + phase.start[1]);
      if (row < 0 || length <= 0) continue;
      const float** out = table + done;
      for (const Spatial& shift : phase.shifts) {
        point_at_pixels(images.input, row_start(g.input, cursor.image, z + shift[0], y + shift[1]),
                        g.input[2], x + shift[2], 1, length, zeros_.data(), out);
        out += count;
      }
      Store store = store_at(images, row + x * g.strides[2] + phase.start[2], 0);
      store.out_stride *= g.strides[2];
      store.residual_stride *= g.strides[2];
      store.gate_stride *= g.strides[2];
      rows[found++] = {nullptr, table + done, count, length, store};
    }
    return found;
  }

  Spatial cells_;
  std::vector<Phase> phases_;
  int64_t weight_bytes_ = 0;
  std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<Layer> make_gemm_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                             Epilogue epilogue, Arithmetic arithmetic, bool transposed) {
  if (!transposed && arithmetic == Arithmetic::Float32 && filter.defined() &&
      suits_vector_product(context, geometry)) {
    return make_vector_product(context, geometry, filter, std::move(epilogue));
  }
  return std::make_unique<GemmConvolution>(context, geometry, filter, std::move(epilogue), arithmetic,
                                           transposed);
}

std::unique_ptr<Layer> make_transposed_convolution(Context& context, const Geometry& geometry,
                                                   const Tensor& filter, Epilogue epilogue) {
  if (geometry.is_depthwise() && geometry.is_flat())
    return make_transposed_depthwise(context, geometry, filter, std::move(epilogue));
  if (filter.defined() && !may_skip_padding(filter.values<float>()))
    return make_plain_transposed_convolution(context, geometry, filter, std::move(epilogue));
  return std::make_unique<TransposedConvolution>(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
