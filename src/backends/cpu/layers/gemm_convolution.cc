// Direct convolution, forward and transposed, on the GEMM tile.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/simd/narrowing.h"

namespace thaw::cpu {
namespace {

// A pixel of a batch of images, which steps through them in memory order.
struct Cursor {
  Cursor(const Spatial& sizes, int64_t pixel)
      : sizes(sizes),
        image(pixel / volume(sizes)),
        at{pixel / (sizes[1] * sizes[2]) % sizes[0], pixel / sizes[2] % sizes[1], pixel % sizes[2]} {}

  int64_t left_in_row() const { return sizes[2] - at[2]; }

  void next_row() {
    at[2] = 0;
    if (++at[1] < sizes[1]) return;
    at[1] = 0;
    if (++at[0] < sizes[0]) return;
    at[0] = 0;
    ++image;
  }

  Spatial sizes;
  int64_t image;
  Spatial at;
};

bool inside(int64_t position, int64_t size) { return position >= 0 && position < size; }

// The first pixel of a row, or -1 if the row lies in the padding.
int64_t row_start(const Spatial& sizes, int64_t image, int64_t z, int64_t y) {
  return inside(z, sizes[0]) && inside(y, sizes[1]) ? ((image * sizes[0] + z) * sizes[1] + y) * sizes[2] : -1;
}

// Pointers to `count` pixels of a row, `step` apart from column x on. In the padding they are `zeros`.
void point_at_pixels(const Pixels& input, int64_t row, int64_t width, int64_t x, int64_t step, int64_t count,
                     const float* zeros, const float** out) {
  int64_t i = 0;
  for (; i < count && (row < 0 || x + i * step < 0); ++i) *out++ = zeros;
  for (; count > i && x + (count - 1) * step >= width; --count) out[count - 1 - i] = zeros;
  if (i == count) return;
  const float* first = input.at(row + x + i * step);
  const int64_t stride = step * input.stride;
  for (int64_t j = 0; j < count - i; ++j) out[j] = first + j * stride;
}

double arithmetic_cycles(int64_t rows, int64_t depth, int64_t columns, int64_t groups) {
  const int64_t vectors = ceil_div(columns, gemm_kernels().lanes);
  // Two FMAs a cycle; a panel of one vector is bound by its loads.
  return static_cast<double>(rows) * depth * groups * (vectors == 1 ? 0.7 : 0.5 * vectors);
}

// How many pixels to take through all the panels before going on to the next.
int64_t block_pixels(const Context& context, int64_t weight_bytes, int64_t input_channels) {
  if (weight_bytes <= context.cache_bytes / 2) return 96;
  // The weights are then read again for each block, so it is as large as the cache allows.
  return std::clamp<int64_t>(context.cache_bytes * 2 / 3 / (input_channels * kFloat), 48, 512);
}

// Into how many groups the threads fall, each with its own channels. A group's threads share out the pixels:
// they find their input in their own caches, but each must read all of the group's weights.
int64_t channel_groups(int64_t threads, int64_t pixels, int64_t panels, int64_t weight_bytes,
                       int64_t input_bytes) {
  const auto bytes_read = [&](int64_t groups) {
    return weight_bytes / groups + input_bytes * groups / threads;
  };
  int64_t best = 1;
  for (int64_t groups = 2; groups <= threads && pixels * best < kPixelsToHideWeights * threads; ++groups) {
    const bool is_even = panels % groups == 0 || panels >= 4 * groups || pixels * best < 12 * threads;
    if (threads % groups == 0 && is_even && bytes_read(groups) < bytes_read(best)) best = groups;
  }
  return best;
}

Tiling tile_product(const Context& context, int64_t pixels, int64_t panels, double cycles,
                    int64_t weight_bytes, int64_t input_channels, int64_t block) {
  Tiling tiling{pixels, panels};
  const int64_t threads = context.threads.size();
  const int64_t tasks = context.task_count(cycles, ceil_div(pixels, 6) * panels);
  const int64_t groups =
      channel_groups(threads, pixels, panels, weight_bytes, pixels * input_channels * kFloat);
  if (groups > 1 && groups < threads && tasks >= threads)
    return {pixels, panels, threads / groups, std::min(groups, panels), /*parts_outermost=*/true};
  if (groups > 1) {
    tiling.parts_outermost = true;
    tiling.part_blocks = std::min(panels, pixels > block ? threads : tasks);
    tiling.unit_blocks = std::min(ceil_div(std::min(tasks, threads), tiling.part_blocks), pixels);
    if (pixels > block) tiling.unit_blocks = std::max(tiling.unit_blocks, ceil_div(pixels, block));
    return tiling;
  }
  const int64_t wanted = weight_bytes <= context.cache_bytes / 2 ? tasks : std::min(tasks, threads);
  tiling.unit_blocks = std::clamp<int64_t>(pixels / 12, 1, wanted);
  if (tiling.unit_blocks > threads) tiling.unit_blocks -= tiling.unit_blocks % threads;
  tiling.part_blocks = std::min(panels, wanted / tiling.unit_blocks);
  return tiling;
}

class GemmConvolution final : public Layer {
 public:
  GemmConvolution(Context& context, const Geometry& g, const Tensor& filter, Epilogue epilogue,
                  Arithmetic arithmetic, bool transposed)
      : Layer(g, std::move(epilogue)),
        arithmetic_(arithmetic),
        narrow_(narrowing_kernel(arithmetic)),
        joins_columns_(g.kernel[2] > 1 && g.dilations[2] == 1 && g.groups == 1 && g.input_channels < 16),
        runs_(volume(g.kernel) / (joins_columns_ ? g.kernel[2] : 1)),
        run_depth_(g.input_channels / g.groups * (joins_columns_ ? g.kernel[2] : 1)),
        matrix_(context, filter, source(transposed)),
        narrow_stride_(((ceil_div(matrix_.words_per_row(), 16) + 1) | 1) * 16),
        block_(block_pixels(
            context, matrix_.bytes(),
            narrow_ ? 2 * narrow_stride_ : g.input_channels * std::min(volume(g.strides), volume(g.kernel)))),
        zeros_(run_depth_ * g.groups) {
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
        rows.table = build_table(images.input, first, rows.count, scratch);
        rows.stride = rows.count;
      }
      if (narrow_) narrow(rows, scratch + table_bytes());
      matrix_.multiply(images.computed.packed, {&rows, 1}, tile.first_part, tile.end_part,
                       block + 1 == blocks ? tile.next_weights : Lookahead{});
      activate(rows.store.from_channel(first_channel), rows.count,
               matrix_.first_channel(tile.end_part) - first_channel, scratch);
    }
  }

 private:
  std::string algorithm() const override {
    const std::string name = geometry_.is_pointwise() ? "gemm" : "indirect gemm";
    return !narrow_ ? name : name + (arithmetic_ == Arithmetic::Int8 ? " in int8" : " in bf16");
  }

  size_t table_bytes() const {
    if (geometry_.is_pointwise()) return 0;
    return round_up(runs_ * block_ * (sizeof(float*) + (joins_columns_ ? run_depth_ * kFloat : 0)),
                    kCacheLine);
  }

  size_t work_bytes() const override {
    return table_bytes() + (narrow_ ? block_ * (narrow_stride_ * kFloat + sizeof(RowScale)) : 0);
  }

  void narrow(LeftRows& rows, std::byte* scratch) const {
    auto* const words = reinterpret_cast<float*>(scratch);
    auto* const scales = reinterpret_cast<RowScale*>(words + block_ * narrow_stride_);
    narrow_({rows.a, rows.table, rows.stride, rows.count, runs_, run_depth_},
            {words, narrow_stride_, scales});
    rows = {words, nullptr, narrow_stride_, rows.count, rows.store, rows.next, scales};
  }

  PackedMatrix::Source source(bool transposed) const {
    const int64_t channels = geometry_.output_channels;
    std::vector<int64_t> offsets(runs_);
    for (int64_t run = 0; run < runs_; ++run) offsets[run] = run * run_depth_ * channels;
    return {.run_offsets = std::move(offsets),
            .depth = run_depth_,
            .columns = channels / geometry_.groups,
            .groups = geometry_.groups,
            .row_stride = transposed ? 1 : channels,
            .column_stride = transposed ? run_depth_ : 1,
            .group_stride = channels / geometry_.groups,
            .arithmetic = arithmetic_};
  }

  const float* const* build_table(const Pixels& input, int64_t first, int64_t count,
                                  std::byte* scratch) const {
    const Geometry& g = geometry_;
    auto* const table = reinterpret_cast<const float**>(scratch);
    auto* spare = reinterpret_cast<float*>(table + runs_ * count);
    Cursor cursor(g.output, first);
    for (int64_t done = 0; done < count; cursor.next_row()) {
      const int64_t length = std::min(cursor.left_in_row(), count - done);
      const int64_t left = cursor.at[2] * g.strides[2] - g.pad_before[2];
      const float** out = table + done;
      for (int64_t kz = 0; kz < g.kernel[0]; ++kz) {
        for (int64_t ky = 0; ky < g.kernel[1]; ++ky) {
          const int64_t z = cursor.at[0] * g.strides[0] - g.pad_before[0] + kz * g.dilations[0];
          const int64_t row =
              row_start(g.input, cursor.image, z, g.top_row(cursor.at[1]) + ky * g.dilations[1]);
          for (int64_t kx = 0; kx < (joins_columns_ ? 1 : g.kernel[2]); ++kx, out += count) {
            point_at_pixels(input, row, g.input[2], left + kx * g.dilations[2], g.strides[2], length,
                            zeros_.data(), out);
            if (joins_columns_ && row >= 0) spare = copy_broken_runs(input, row, left, length, spare, out);
          }
        }
      }
      done += length;
    }
    return table;
  }

  // A run that crosses into the padding, or whose pixels do not adjoin, is read from a copy.
  float* copy_broken_runs(const Pixels& input, int64_t row, int64_t x, int64_t count, float* spare,
                          const float** out) const {
    const Geometry& g = geometry_;
    const int64_t last_whole = input.stride == g.input_channels ? g.input[2] - g.kernel[2] : -1;
    if (x >= 0 && x + (count - 1) * g.strides[2] <= last_whole) return spare;
    for (int64_t i = 0; i < count; ++i, x += g.strides[2]) {
      if (x >= 0 && x <= last_whole) continue;
      out[i] = spare;
      for (int64_t column = x; column < x + g.kernel[2]; ++column) {
        spare = std::copy_n(inside(column, g.input[2]) ? input.at(row + column) : zeros_.data(),
                            g.input_channels, spare);
      }
    }
    return spare;
  }

  Arithmetic arithmetic_;
  NarrowingKernel narrow_;  // Null for float32.
  bool joins_columns_;      // With few channels, a run is a whole row of the window and not one pixel.
  int64_t runs_;
  int64_t run_depth_;
  PackedMatrix matrix_;
  int64_t narrow_stride_;  // An odd number of cache lines, with one to spare.
  int64_t block_;
  std::vector<float> zeros_;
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

double gemm_convolution_cycles(const Context& context, const Geometry& g, Arithmetic type) {
  const int64_t numbers = volume(g.kernel) * g.input_channels / g.groups,
                depth = ceil_div(numbers, numbers_per_word(type));
  const double narrowing = type == Arithmetic::Float32 ? 0 : 0.15 * g.output_pixels() * numbers;
  const double arithmetic =
      arithmetic_cycles(g.output_pixels(), depth, g.output_channels / g.groups, g.groups);
  const double memory = static_cast<double>(depth) * g.output_channels * kFloat / kMemoryBytesPerCycle;
  return 1.1 * std::max(arithmetic + narrowing, memory) / context.threads.size();
}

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
