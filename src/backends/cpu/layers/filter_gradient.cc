#include "backends/cpu/layers/filter_gradient.h"

#include "backends/cpu/layers/panels.h"
#include "backends/cpu/layers/winograd_tiles.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {
namespace {

// Calls visit(pixel, image, y, x) for the output pixels [first, end).
template <class Visitor>
void for_each_pixel(const Geometry& g, int64_t first, int64_t end, Visitor visit) {
  for (int64_t pixel = first; pixel < end;) {
    const auto [line, left] = std::div(pixel, g.output[2]);
    const auto [image, y] = std::div(line, g.output[1]);
    for (int64_t x = left; x < g.output[2] && pixel < end; ++x, ++pixel) visit(pixel, image, y, x);
  }
}

// A block is some input channels of one group by one panel of its output channels.
class BlockedGradient : public FilterGradient {
 protected:
  // Each channel of a block has `matrices` rows of sums.
  BlockedGradient(const Context& context, const Geometry& g, int64_t matrices)
      : geometry_(g), depth_(g.input_channels / g.groups), layout_(g.output_channels / g.groups, 1) {
    const int64_t fitting = context.cache_bytes / 2 / (matrices * layout_.width * kFloat);
    const int64_t most = fitting >= 16 ? fitting / 16 * 16 : std::max<int64_t>(fitting, 1);
    channel_blocks_ = ceil_div(depth_, most);
    block_channels_ = std::min({round_up(ceil_div(depth_, channel_blocks_), 16), most, depth_});
    channel_blocks_ = ceil_div(depth_, block_channels_);
    blocks = g.groups * channel_blocks_ * layout_.count;
  }

  struct Block {
    int64_t input_channel, channels;
    int64_t output_channel, columns, width;
    int64_t filter_offset;
  };

  Block block_at(int64_t index) const {
    const auto [rest, panel] = std::div(index, layout_.count);
    const auto [group, part] = std::div(rest, channel_blocks_);
    const int64_t channel = part * block_channels_;
    const int64_t output_channel = group * layout_.columns + layout_.first_column(panel);
    return {group * depth_ + channel, std::min(block_channels_, depth_ - channel),
            output_channel,           layout_.columns_of(panel),
            layout_.width_of(panel),  channel * geometry_.output_channels + output_channel};
  }

  Geometry geometry_;
  int64_t depth_;
  PanelLayout layout_;
  int64_t channel_blocks_;
  int64_t block_channels_;
  OuterKernel add_outer_ = outer_kernel();
};

// Units are output pixels, whose windows are copied side by side.
class DirectGradient final : public BlockedGradient {
 public:
  DirectGradient(const Context& context, const Geometry& g)
      : BlockedGradient(context, g, volume(g.kernel)), taps_(volume(g.kernel)) {
    algorithm = "outer products";
    units = g.output_pixels();
    scratch_floats =
        (taps_ * block_channels_ + kPixels) * layout_.width + kPixels * spaced(taps_ * block_channels_);
    cycles = static_cast<double>(units) * g.groups * taps_ *
             (0.6 * depth_ * layout_.vectors + channel_blocks_ * layout_.count * kCyclesToCopyTap);
  }

  void compute(const Task& task) const override {
    const Block block = block_at(task.block);
    const int64_t rows = taps_ * block.channels;
    float* const sums = task.scratch;
    float* const gradients = sums + rows * block.width;
    float* const windows = gradients + kPixels * block.width;
    std::fill_n(sums, rows * block.width, 0.0F);
    for (int64_t first = task.first_unit; first < task.end_unit; first += kPixels) {
      const int64_t count = std::min(kPixels, task.end_unit - first);
      const float* const gradient = task.gradient.at(first) + block.output_channel;
      pack_rows({gradient, task.gradient.stride, 1}, count, block.columns, block.width, gradients);
      for_each_pixel(geometry_, first, first + count,
                     [&](int64_t pixel, int64_t image, int64_t y, int64_t x) {
                       copy_window(task.input, block, image, y, x, windows + (pixel - first) * spaced(rows));
                     });
      Fetcher next(gradient + count * task.gradient.stride, count, task.gradient.stride, block.columns,
                   rows / 8);
      add_outer_({windows, spaced(rows), gradients, count, rows, block.width, sums, {&next, 1}});
    }
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t filter_row = row / block.channels * depth_ + row % block.channels;
      std::copy_n(sums + row * block.width, block.columns,
                  task.filter + block.filter_offset + filter_row * geometry_.output_channels);
    }
  }

 private:
  static constexpr int64_t kPixels = 48;
  static constexpr double kCyclesToCopyTap = 10;

  void copy_window(const Pixels& input, const Block& block, int64_t image, int64_t y, int64_t x,
                   float* out) const {
    const int64_t taps = geometry_.kernel[2];
    const bool has_dense_rows =
        block.channels == input.stride && block.channels > 1 && geometry_.dilations[2] == 1;
    for (int64_t ky = 0; ky < geometry_.kernel[1]; ++ky) {
      const float* row = has_dense_rows ? pixel_under(geometry_, input, image, y, x, ky, 0) : nullptr;
      if (row && pixel_under(geometry_, input, image, y, x, ky, taps - 1)) {
        out = std::copy_n(row, taps * block.channels, out);
        continue;
      }
      for (int64_t kx = 0; kx < taps; ++kx, out += block.channels) {
        const float* pixel = pixel_under(geometry_, input, image, y, x, ky, kx);
        if (block.channels == 1) {
          *out = pixel ? pixel[block.input_channel] : 0;
        } else if (pixel) {
          std::copy_n(pixel + block.input_channel, block.channels, out);
        } else {
          std::fill_n(out, block.channels, 0.0F);
        }
      }
    }
  }

  int64_t taps_;
};

// One block, with the vectors running along the channels. Units are lines of the output.
class DepthwiseGradient final : public FilterGradient {
 public:
  explicit DepthwiseGradient(const Geometry& g) : geometry_(g), zeros_(g.output_channels) {
    algorithm = "depthwise";
    units = g.batch * g.output[1];
    cycles = static_cast<double>(g.output_pixels()) * volume(g.kernel) * (g.output_channels / 8.0 + 1);
  }

  void compute(const Task& task) const override {
    const Geometry& g = geometry_;
    std::fill_n(task.filter, volume(g.kernel) * g.output_channels, 0.0F);
    for (int64_t line = task.first_unit; line < task.end_unit; ++line) {
      for (int64_t tap = 0; tap < volume(g.kernel); ++tap) add_line(task, line, tap);
    }
  }

 private:
  // The padding takes part, as zeros, so that a gradient that is not finite reaches every tap.
  void add_line(const Task& task, int64_t line, int64_t tap) const {
    const Geometry& g = geometry_;
    const int64_t image = line / g.output[1], y = line % g.output[1], width = g.output[2];
    const auto under = [&](int64_t x) {
      return pixel_under(g, task.input, image, y, x, tap / g.kernel[2], tap % g.kernel[2]);
    };
    const auto add = [&](int64_t first, int64_t end, const float* input, int64_t stride) {
      if (first == end) return;
      kernels_.add_products({end - first, g.output_channels, input, stride,
                             task.gradient.at(line * width + first), task.gradient.stride,
                             task.filter + tap * g.output_channels, 0});
    };
    int64_t first = 0, end = width;
    while (first < end && !under(first)) ++first;
    while (first < end && !under(end - 1)) --end;
    add(0, first, zeros_.data(), 0);
    add(first, end, under(first), g.strides[2] * task.input.stride);
    add(end, width, zeros_.data(), 0);
  }

  Geometry geometry_;
  std::vector<float> zeros_;
  UpdateKernels kernels_ = update_kernels();
};

// The transformed filter's gradient is, for each point, the transformed inputs times the transformed
// gradients, summed over the tiles. So it saves as many multiplications as the forward pass. Units are tiles.
class WinogradGradient final : public BlockedGradient {
 public:
  WinogradGradient(const Context& context, const Geometry& g, const WinogradKernels& kernels)
      : BlockedGradient(context, g, point_count(kernels)),
        kernels_(kernels),
        tiles_(g, kernels),
        points_(point_count(kernels)),
        pitch_(round_up(block_channels_, layout_.gemm.lanes)),
        batch_(std::clamp<int64_t>(context.cache_bytes / 3 / (points_ * (pitch_ + layout_.width) * kFloat), 8,
                                   48)),
        input_stride_(spaced(batch_ * pitch_)),
        gradient_stride_(spaced(batch_ * layout_.width)),
        sum_stride_(spaced(block_channels_ * layout_.width)) {
    algorithm = "winograd outer products";
    units = tiles_.count;
    scratch_floats = points_ * (input_stride_ + gradient_stride_ + sum_stride_);
    const double transforms = 4.0 * blocks * (pitch_ + layout_.width) / layout_.gemm.lanes;
    cycles = static_cast<double>(points_) *
             (units * (0.65 * depth_ * layout_.vectors + transforms) + 4.0 * depth_ * layout_.vectors);
  }

  void compute(const Task& task) const override {
    const Block block = block_at(task.block);
    const Pixels input{task.input.at(0) + block.input_channel, task.input.stride};
    const Pixels gradient{task.gradient.at(0) + block.output_channel, task.gradient.stride};
    float* const sums = task.scratch;
    float* const inputs = sums + points_ * sum_stride_;
    float* const gradients = inputs + points_ * input_stride_;
    std::fill_n(sums, points_ * sum_stride_, 0.0F);

    for (int64_t first = task.first_unit; first < task.end_unit; first += batch_) {
      const int64_t count = std::min(batch_, task.end_unit - first);
      for (int64_t i = 0; i < count; ++i) {
        const WinogradTiles::Place place = tiles_.locate(first + i);
        kernels_.transform_input(tiles_.input_tile(input, place), block.channels, inputs + i * pitch_,
                                 input_stride_);
        kernels_.transform_gradient(tiles_.output_tile(gradient, place), block.columns,
                                    gradients + i * block.width, gradient_stride_);
      }
      const int64_t next = first + count, next_end = std::min(next + batch_, task.end_unit);
      const int64_t steps = points_ * (block.channels / 8);
      Fetcher fetchers[] = {tiles_.input_band(next, next_end).of(input, block.channels, steps),
                            tiles_.output_band(next, next_end).of(gradient, block.columns, steps)};
      for (int64_t point = 0; point < points_; ++point) {
        add_outer_({inputs + point * input_stride_, pitch_, gradients + point * gradient_stride_, count,
                    block.channels, block.width, sums + point * sum_stride_, fetchers});
      }
    }
    for (int64_t c = 0; c < block.channels; ++c) {
      float* const taps = task.filter + block.filter_offset + c * geometry_.output_channels;
      kernels_.gather_filter(sums + c * block.width, sum_stride_, block.columns, taps, tap_stride());
      if (is_uneven(sums + c * block.width, taps, block.columns))
        sum_directly(task, {input.at(0) + c, input.stride}, gradient, block.columns, taps);
    }
  }

 private:
  int64_t tap_stride() const { return depth_ * geometry_.output_channels; }

  // One channel's gradients, by runtime/winograd_rule.h. What is not finite is left for the caller to see.
  bool is_uneven(const float* sums, const float* taps, int64_t columns) const {
    const float point = energy_of(sums, points_, sum_stride_, columns);
    bool uneven = false;
    for (int64_t tap = 0; tap < volume(geometry_.kernel) && point != 0; ++tap, taps += tap_stride()) {
      if (!all_finite(taps, columns)) return false;
      uneven |= !winograd::is_even(energy_of(taps, 1, 0, columns), point / points_);
    }
    return uneven;
  }

  // Zeros are skipped, since the usual uneven channel is one that a ReLU seldom lets through.
  void sum_directly(const Task& task, const Pixels& channel, const Pixels& gradient, int64_t columns,
                    float* taps) const {
    for (int64_t tap = 0; tap < volume(geometry_.kernel); ++tap)
      std::fill_n(taps + tap * tap_stride(), columns, 0.0F);
    for (int64_t unit = task.first_unit; unit < task.end_unit; ++unit) {
      const WinogradTiles::Place place = tiles_.locate(unit);
      const WinogradTile inputs = tiles_.input_tile(channel, place);
      const WinogradTile outputs = tiles_.output_tile(gradient, place);
      for (int y = inputs.first_row; y < inputs.end_row; ++y) {
        for (int x = inputs.first_column; x < inputs.end_column; ++x) {
          if (const float value = *inputs.at(y, x); value != 0)
            add_terms(value, y, x, outputs, columns, taps);
        }
      }
    }
  }

  // Those of a tile's input at (y, x).
  void add_terms(float value, int y, int x, const WinogradTile& outputs, int64_t columns, float* taps) const {
    for (int ky = 0; ky < geometry_.kernel[1]; ++ky) {
      for (int kx = 0; kx < geometry_.kernel[2]; ++kx, taps += tap_stride()) {
        const float* gradient = outputs.at(y - ky, x - kx);
        for (int64_t k = 0; gradient && k < columns; ++k) taps[k] += value * gradient[k];
      }
    }
  }

  const WinogradKernels& kernels_;
  WinogradTiles tiles_;
  int64_t points_;
  int64_t pitch_;                                        // From one tile's transformed inputs to the next's.
  int64_t batch_;                                        // Of tiles.
  int64_t input_stride_, gradient_stride_, sum_stride_;  // From point to point.
};

}  // namespace

std::unique_ptr<FilterGradient> make_direct_filter_gradient(const Context& context, const Geometry& g) {
  if (g.is_depthwise()) return std::make_unique<DepthwiseGradient>(g);
  return std::make_unique<DirectGradient>(context, g);
}

std::unique_ptr<FilterGradient> make_winograd_filter_gradient(const Context& context, const Geometry& g) {
  std::unique_ptr<FilterGradient> best;
  if (volume(g.strides) != 1 || g.groups != 1) return best;
  for (const WinogradKernels& kernels : winograd_kernels()) {
    if (kernels.vertical.taps != g.kernel[1] || kernels.horizontal.taps != g.kernel[2]) continue;
    auto candidate = std::make_unique<WinogradGradient>(context, g, kernels);
    if (!best || candidate->cycles < best->cycles) best = std::move(candidate);
  }
  return best;
}

}  // namespace thaw::cpu
