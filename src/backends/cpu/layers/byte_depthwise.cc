// Quantised depthwise convolution: on the int8 kernel where that suits, and otherwise as a window layer.

#include "backends/cpu/simd/byte_depthwise.h"

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/byte_layers.h"
#include "base/memory.h"

namespace thaw::cpu {
namespace {

// The bias, less what the input's zero point adds to each sum.
Requantizer requantizer_for(const std::vector<float>& weights, ByteGrid input, std::vector<int32_t> bias,
                            const ir::Requantization& how) {
  for (size_t i = 0; i < weights.size(); ++i) {
    int32_t& own = bias[i % bias.size()];
    own = static_cast<int32_t>(own - input.zero * static_cast<int64_t>(weights[i]));
  }
  return {how, std::move(bias)};
}

class ByteDepthwise final : public Layer {
 public:
  ByteDepthwise(const Context& context, const Geometry& g, ByteGrid input, const std::vector<float>& weights,
                Requantizer requantizer)
      : Layer(g, {}),
        input_(input),
        kernel_(byte_depthwise_kernel(g.strides[2])),
        weights_(3 * round_up(g.output_channels, kDepthwiseBlock)),
        requantizer_(std::move(requantizer)) {
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const auto [tap, c] = std::div(i, g.output_channels);
      const uint32_t byte = static_cast<uint8_t>(static_cast<int32_t>(weights[i]));
      weights_[(c / kDepthwiseBlock * 3 + tap % 3) * kDepthwiseBlock + c % kDepthwiseBlock] |= byte
                                                                                               << tap / 3 * 8;
    }
    constexpr double kCyclesPerElement = 0.6;
    tiling_ = tile_windows(context, g, kDepthwiseBlock,
                           kCyclesPerElement * static_cast<double>(g.output_pixels() * g.output_channels));
  }

  int64_t weight_bytes() const override { return std::ssize(weights_) * kFloat; }
  bool streams_rows() const override { return true; }

  // A few rows at a time, so that their input stays in the cache for all the blocks of channels.
  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    auto* const sums = reinterpret_cast<float*>(scratch);
    for (int64_t first = tile.first_unit; first < tile.end_unit; first += kPixels) {
      const int64_t end = std::min(first + kPixels, tile.end_unit);
      for (int64_t part = tile.first_part; part < tile.end_part; ++part) {
        const int64_t channel = part * kDepthwiseBlock,
                      channels = std::min(kDepthwiseBlock, geometry_.output_channels - channel);
        for (int64_t pixel = first; pixel < end;) {
          DepthwiseRow row = row_at(images.input, pixel, end, channel);
          row.channels = channels;
          row.sums = sums + (pixel - first) * kDepthwiseBlock;
          kernel_(row);
          pixel += row.pixels;
        }
        requantizer_({sums, kDepthwiseBlock, /*are_floats=*/false, end - first, channel, channels},
                     images.output.at<uint8_t>(first) + channel, images.output.stride);
      }
    }
  }

 private:
  static constexpr int64_t kPixels = 56;

  std::string algorithm() const override { return "quantised depthwise in int8"; }
  size_t work_bytes() const override { return kPixels * kDepthwiseBlock * kFloat; }

  DepthwiseRow row_at(const Pixels& input, int64_t pixel, int64_t end, int64_t channel) const {
    const Geometry& g = geometry_;
    const auto [line, x] = std::div(pixel, g.output[2]);
    const auto [image, y] = std::div(line, g.output[1]);
    DepthwiseRow row{.pixel_stride = input.stride,
                     .width = g.input[2],
                     .first_column = x * g.strides[2] - g.pad_before[2],
                     .grid = input_,
                     .weights = &weights_[3 * channel],
                     .pixels = std::min(g.output[2] - x, end - pixel)};
    for (int64_t i = 0, from = g.top_row(y); i < 3; ++i, from += g.dilations[1]) {
      if (from >= 0 && from < g.input[1])
        row.rows[i] = input.at<uint8_t>((image * g.input[1] + from) * g.input[2]) + channel;
    }
    return row;
  }

  ByteGrid input_;
  DepthwiseKernel kernel_;
  std::vector<uint32_t> weights_;
  Requantizer requantizer_;
};

}  // namespace

std::unique_ptr<Layer> make_byte_depthwise(Context& context, const Geometry& g, ByteGrid input,
                                           ByteFilter filter, const ir::Requantization& how) {
  std::vector<float> weights;
  for (const std::byte weight : std::span(filter.weights.bytes(), filter.weights.byte_size()))
    weights.push_back(static_cast<float>(filter.grid.centred(static_cast<uint8_t>(weight))));
  if (g.kernel == Spatial{1, 3, 3} && g.dilations[2] == 1 && filter.grid.fits_int8() &&
      byte_depthwise_kernel(g.strides[2]))
    return std::make_unique<ByteDepthwise>(context, g, input, weights,
                                           requantizer_for(weights, input, std::move(filter.bias), how));
  return make_byte_window_layer(context, g, WindowFn::Dot, weights, input, {how, std::move(filter.bias)});
}

}  // namespace thaw::cpu
