// Depthwise convolution, pooling and dilation: cuts a tile into rows for the window kernel.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/byte_layers.h"
#include "backends/cpu/layers/panels.h"
#include "base/memory.h"

namespace thaw::cpu {
namespace {

class WindowLayer : public Layer {
 public:
  WindowLayer(Context& context, const Geometry& g, WindowFn fn, std::span<const float> weights,
              Epilogue epilogue, bool zero_padded)
      : Layer(g, std::move(epilogue)),
        fn_(fn),
        kernel_(window_kernel(fn, g.kernel[2], g.strides[2], g.dilations[2], g.element_bytes == 1)),
        weight_stride_(round_up(g.output_channels, 16)),
        zero_padded_(zero_padded) {
    if (!weights.empty()) {
      // Padded and aligned, since a load that straddles two cache lines costs two.
      weights_ = Tensor(DType::F32, {std::max<int64_t>(volume(g.kernel) * weight_stride_, kAlignedBytes)});
      pack(context.threads, weights.data(), weights_.data<float>());
    }

    const double cycles =
        (0.5 * volume(g.kernel) + 4) * g.output_pixels() * ceil_div(g.output_channels, gemm_kernels().lanes);
    tiling_ = tile_windows(context, g, kPartChannels, cycles);
  }

  double flops() const override { return fn_ == WindowFn::Dot ? Layer::flops() : 0; }
  bool streams_rows() const override { return true; }
  int64_t weight_bytes() const override {
    return fn_ == WindowFn::Dot ? volume(geometry_.kernel) * weight_stride_ * kFloat : 0;
  }

  bool suits(std::span<const float> filter) const override { return may_skip_padding(filter); }

  void pack(const ThreadBudget& /*threads*/, const float* filter, float* packed) const override {
    pack_rows({filter, geometry_.output_channels, 1}, volume(geometry_.kernel), geometry_.output_channels,
              weight_stride_, packed);
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t channel = tile.first_part * kPartChannels;
    const float* const weights = weights_.defined() ? weights_.data<float>() : images.computed.packed;
    WindowRow row{.row_stride = g.dilations[1] * g.input[2] * images.input.stride,
                  .pixel_stride = images.input.stride,
                  .width = g.input[2],
                  .columns = g.kernel[2],
                  .step = g.strides[2],
                  .dilation = g.dilations[2],
                  .weight_stride = weight_stride_,
                  .cells_with_zeros = zero_padded_ ? volume(g.kernel) : 0,
                  .channels = std::min(tile.end_part * kPartChannels, g.output_channels) - channel};

    for (int64_t pixel = tile.first_unit; pixel < tile.end_unit; pixel += row.pixels) {
      const auto [line, x] = std::div(pixel, g.output[2]);
      const auto [image, y] = std::div(line, g.output[1]);
      const auto rows_above = [&, top = g.top_row(y)](int64_t limit) {
        return std::min(ceil_div(std::max<int64_t>(limit - top, 0), g.dilations[1]), g.kernel[1]);
      };
      const int64_t skipped = rows_above(0);
      row.rows = rows_above(g.input[1]) - skipped;
      if (row.rows > 0) {
        const int64_t first = (image * g.input[1] + g.top_row(y) + skipped * g.dilations[1]) * g.input[2];
        row.input = images.input.at<std::byte>(images.input.first) +
                    ((first - images.input.first) * images.input.stride + channel) * g.element_bytes;
        if (weights) row.weights = weights + skipped * g.kernel[2] * weight_stride_ + channel;
      }
      row.first_column = x * g.strides[2] - g.pad_before[2];
      row.pixels = std::min({g.output[2] - x, tile.end_unit - pixel, longest_row_});
      compute_row(row, images, pixel, channel, scratch);
    }
  }

 protected:
  static constexpr int64_t kPartChannels = 16;

  virtual void compute_row(WindowRow& row, const Images& images, int64_t pixel, int64_t channel,
                           std::byte* scratch) const {
    row.store = store_at(images, pixel, channel);
    kernel_(row);
    activate(row.store, row.pixels, row.channels, scratch);
  }

  std::string algorithm() const override {
    if (fn_ == WindowFn::Dot) return geometry_.is_pointwise() ? "affine" : "depthwise";
    return fn_ == WindowFn::MaxPlus ? "dilation" : "pool";
  }

  WindowFn fn_;
  WindowKernel kernel_;
  Tensor weights_;
  int64_t weight_stride_;
  bool zero_padded_;
  int64_t longest_row_ = INT64_MAX;
};

// Float32 holds the sums of so few bytes exactly. They wait in the level-1 cache to become bytes again.
class ByteWindowLayer final : public WindowLayer {
 public:
  ByteWindowLayer(Context& context, const Geometry& g, WindowFn fn, std::span<const float> weights,
                  ByteGrid input, Requantizer requantizer, bool zero_padded)
      : WindowLayer(context, g, fn, weights, {}, zero_padded),
        input_(input),
        requantizer_(std::move(requantizer)) {
    constexpr int64_t kSums = 4096, kPixelsAtOnce = 7;
    longest_row_ = round_up(ceil_div(kSums, weight_stride_), kPixelsAtOnce);
  }

 private:
  std::string algorithm() const override { return "quantised " + WindowLayer::algorithm(); }
  size_t work_bytes() const override { return longest_row_ * weight_stride_ * kFloat; }

  void compute_row(WindowRow& row, const Images& images, int64_t pixel, int64_t channel,
                   std::byte* scratch) const override {
    row.grid = input_;
    row.store = {reinterpret_cast<float*>(scratch), round_up(row.channels, kPartChannels)};
    kernel_(row);
    requantizer_(
        {row.store.out, row.store.out_stride, /*are_floats=*/true, row.pixels, channel, row.channels},
        images.output.at<uint8_t>(pixel) + channel, images.output.stride);
  }

  ByteGrid input_;
  Requantizer requantizer_;
};

}  // namespace

Tiling tile_windows(const Context& context, const Geometry& g, int64_t part_channels, double cycles) {
  Tiling tiling{g.output_pixels(), ceil_div(g.output_channels, part_channels)};
  // The products around it share out their channels in just this case, so each core has its input at hand.
  tiling.parts_outermost = g.output_pixels() < kPixelsToHideWeights * context.threads.size() &&
                           tiling.parts >= context.threads.size();
  if (tiling.parts_outermost) {
    tiling.part_blocks = context.task_count(cycles, context.threads.size());
  } else {
    tiling.unit_blocks = context.task_count(cycles, ceil_div(tiling.units, 14));
  }
  return tiling;
}

std::unique_ptr<Layer> make_window_layer(Context& context, const Geometry& geometry, WindowFn fn,
                                         std::span<const float> weights, Epilogue epilogue,
                                         bool zero_padded) {
  return std::make_unique<WindowLayer>(context, geometry, fn, weights, std::move(epilogue), zero_padded);
}

std::unique_ptr<Layer> make_byte_window_layer(Context& context, const Geometry& geometry, WindowFn fn,
                                              std::span<const float> weights, ByteGrid input,
                                              Requantizer requantizer, bool zero_padded) {
  return std::make_unique<ByteWindowLayer>(context, geometry, fn, weights, input, std::move(requantizer),
                                           zero_padded);
}

}  // namespace thaw::cpu
