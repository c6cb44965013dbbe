// A quantised convolution on the GEMM tile. A block of windows is gathered into rows, and each panel's sums
// wait in the level-1 cache to be requantised.

#include <bit>

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/byte_layers.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/layers/product_tiling.h"
#include "backends/cpu/layers/window_table.h"

namespace thaw::cpu {
namespace {

Arithmetic arithmetic_for_weights(ByteGrid grid) {
  return grid.fits_int8() && has_products_in(Arithmetic::Int8) ? Arithmetic::Int8 : Arithmetic::Int16;
}

class ByteConvolution final : public Layer {
 public:
  ByteConvolution(Context& context, const Geometry& g, ByteGrid input, ByteFilter filter,
                  const std::optional<ir::Requantization>& how)
      : Layer(g, {}),
        input_(input),
        arithmetic_(arithmetic_for_weights(filter.grid)),
        gather_(gather_kernel(arithmetic_)),
        windows_(g, input.stored_zero()),
        matrix_(context, filter.weights,
                {.run_offsets = windows_.run_offsets(),
                 .depth = windows_.run_depth(),
                 .columns = g.output_channels,
                 .groups = 1,
                 .row_stride = g.output_channels,
                 .column_stride = 1,
                 .group_stride = 0,
                 .arithmetic = arithmetic_,
                 .grid = filter.grid}),
        bias_(less_zero_point(std::move(filter.bias))),
        stride_(narrow_stride(matrix_.words_per_row())),
        block_(block_pixels(context, matrix_.bytes(), 2 * stride_)) {
    if (how) requantizer_.emplace(*how, std::exchange(bias_, {}));
    constexpr double kCyclesToRequantize = 0.3;
    const double cycles = gemm_convolution_cycles(context, g, arithmetic_) * context.threads.size() +
                          kCyclesToRequantize * static_cast<double>(g.output_pixels() * g.output_channels);
    tiling_ = tile_product(context, g.output_pixels(), matrix_.panel_count(), cycles, matrix_.bytes(),
                           ceil_div(g.input_channels, kFloat), block_);
    block_ = std::min(block_, g.output_pixels());
  }

  int64_t weight_bytes() const override { return matrix_.bytes(); }
  Lookahead first_weights(const Tile& tile) const override { return matrix_.first_chunk(tile.first_part); }
  bool streams_rows() const override { return geometry_.is_flat(); }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    auto* const words = reinterpret_cast<float*>(scratch + windows_.scratch_bytes(block_));
    float* const sums = words + block_ * stride_;
    const int64_t pixels = tile.end_unit - tile.first_unit, blocks = ceil_div(pixels, block_);
    for (int64_t block = 0; block < blocks; ++block) {
      const auto [begin, end] = share(pixels, blocks, block);
      const int64_t first = tile.first_unit + begin, count = end - begin;
      gather_(windows(images.input, first, count, scratch), words, stride_);
      const LeftRows rows{.a = words,
                          .stride = stride_,
                          .count = count,
                          .store = {.out = sums, .out_stride = kMaxPanelWidth, .in_cache = true}};
      for (int64_t panel = tile.first_part; panel < tile.end_part; ++panel) {
        const bool is_last = block + 1 == blocks && panel + 1 == tile.end_part;
        matrix_.multiply(nullptr, {&rows, 1}, panel, panel + 1, is_last ? tile.next_weights : Lookahead{});
        const int64_t channel = matrix_.first_channel(panel);
        store({sums + channel, kMaxPanelWidth, /*are_floats=*/false, count, channel,
               matrix_.first_channel(panel + 1) - channel},
              images.output, first);
      }
    }
  }

 private:
  std::string algorithm() const override { return std::string("quantised gemm in ") + name_of(arithmetic_); }

  // Each panel's sums start at its own channel.
  size_t work_bytes() const override {
    return windows_.scratch_bytes(block_) +
           (block_ * (stride_ + kMaxPanelWidth) + geometry_.output_channels) * kFloat;
  }

  // In int8 the input is not centred. Sums wrap around, so the excess may be taken from the bias.
  std::vector<int32_t> less_zero_point(std::vector<int32_t> bias) const {
    const int64_t zero = input_.zero + kLeastLeftByte;
    for (size_t c = 0; c < bias.size() && arithmetic_ == Arithmetic::Int8; ++c)
      bias[c] = static_cast<int32_t>(bias[c] - zero * static_cast<int64_t>(matrix_.column_sums()[c]));
    return bias;
  }

  void store(const Sums& sums, const Pixels& output, int64_t first) const {
    if (requantizer_)
      return (*requantizer_)(sums, output.at<uint8_t>(first) + sums.first_channel, output.stride);
    const int32_t* const bias = &bias_[sums.first_channel];
    for (int64_t row = 0; row < sums.rows; ++row) {
      const float* const from = sums.data + row * sums.stride;
      uint32_t* const to = output.at<uint32_t>(first + row) + sums.first_channel;
      for (int64_t c = 0, count = sums.channels; c < count; ++c)
        to[c] = std::bit_cast<uint32_t>(from[c]) + bias[c];
    }
  }

  ByteRows windows(const Pixels& input, int64_t first, int64_t count, std::byte* scratch) const {
    if (geometry_.is_pointwise())
      return {input.at<uint8_t>(first), nullptr, input.stride, count, 1, geometry_.input_channels, input_};
    return {nullptr,         windows_.build(input, first, count, scratch),
            count,           count,
            windows_.runs(), windows_.run_depth(),
            input_};
  }

  ByteGrid input_;
  Arithmetic arithmetic_;
  GatherKernel gather_;
  WindowTable<uint8_t> windows_;
  PackedMatrix matrix_;
  std::vector<int32_t> bias_;  // Unless the requantiser has it.
  std::optional<Requantizer> requantizer_;
  int64_t stride_;
  int64_t block_;
};

}  // namespace

std::unique_ptr<Layer> make_byte_convolution(Context& context, const Geometry& geometry, ByteGrid input,
                                             ByteFilter filter,
                                             const std::optional<ir::Requantization>& how) {
  return std::make_unique<ByteConvolution>(context, geometry, input, std::move(filter), how);
}

}  // namespace thaw::cpu
