// Convolution to very few channels. A task copies a band of the input into one padded plane per channel, and
// computes the output with the vectors running along the rows. Units are rows.

#include "backends/cpu/layers/algorithms.h"

namespace thaw::cpu {
namespace {

class PlanarConvolution final : public Layer {
 public:
  PlanarConvolution(Context& context, const Geometry& g, Tensor filter, Epilogue epilogue)
      : Layer(g, std::move(epilogue)),
        filter_(std::move(filter)),
        kernel_(planar_kernel(g.output_channels)),
        row_floats_(round_up(g.output[2], 16)),
        pitch_(round_up(row_floats_ + (g.kernel[2] - 1) * g.dilations[2], 16)) {
    const int64_t rows = g.batch * g.output[1];
    const int64_t fitting = context.cache_bytes / 4 / (pitch_ * g.input_channels * kFloat);
    tiling_ = {rows, 1,
               context.task_count(*planar_convolution_cycles(context, g) * context.threads.size(), rows)};
    band_ =
        std::min({std::max(fitting, g.window_height()), g.output[1], ceil_div(rows, tiling_.unit_blocks)});
    plane_floats_ = ((band_ - 1) * g.strides[1] + g.window_height()) * pitch_;

    const int64_t taps = volume(g.kernel) * g.input_channels;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const auto [y, x] = std::div(tap / g.input_channels, g.kernel[2]);
      offsets_.push_back(tap % g.input_channels * plane_floats_ + y * g.dilations[1] * pitch_ +
                         x * g.dilations[2]);
    }
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    auto* const sums = reinterpret_cast<float*>(scratch);
    const float* const weights = filter_.defined() ? filter_.data<float>() : images.computed.filter;
    float* const planes = sums + g.output_channels * row_floats_;
    for (int64_t unit = tile.first_unit; unit < tile.end_unit;) {
      const auto [image, first_row] = std::div(unit, g.output[1]);
      const int64_t rows = std::min({band_, tile.end_unit - unit, g.output[1] - first_row});
      fill_planes(images.input, image, g.top_row(first_row), (rows - 1) * g.strides[1] + g.window_height(),
                  planes);
      for (int64_t row = 0; row < rows; ++row, ++unit) {
        const Store store = store_at(images, unit * g.output[2], 0);
        kernel_({planes + row * g.strides[1] * pitch_, offsets_.data(), weights, std::ssize(offsets_),
                 g.output[2], sums, row_floats_});
        for (int64_t k = 0; k < g.output_channels; ++k)
          store_channel(sums + k * row_floats_, store.from_channel(k));
        activate(store, g.output[2], g.output_channels, scratch);
      }
    }
  }

 private:
  std::string algorithm() const override { return "planar"; }
  size_t work_bytes() const override {
    return (geometry_.output_channels * row_floats_ + geometry_.input_channels * plane_floats_) *
           sizeof(float);
  }

  void fill_planes(const Pixels& input, int64_t image, int64_t top, int64_t rows, float* planes) const {
    const Geometry& g = geometry_;
    const int64_t left = std::min(g.pad_before[2], pitch_);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t y = top + row;
      const int64_t width = y >= 0 && y < g.input[1] ? std::min(g.input[2], pitch_ - left) : 0;
      const float* from = width > 0 ? input.at((image * g.input[1] + y) * g.input[2]) : nullptr;
      for (int64_t c = 0; c < g.input_channels; ++c) {
        float* to = planes + c * plane_floats_ + row * pitch_;
        std::fill_n(to, left, 0.0F);
        if (input.stride == 1) {
          std::copy_n(from, width, to + left);
        } else {
          for (int64_t x = 0; x < width; ++x) to[left + x] = from[x * input.stride + c];
        }
        std::fill(to + left + width, to + pitch_, 0.0F);
      }
    }
  }

  void store_channel(const float* sums, const Store store) const {
    const int64_t width = geometry_.output[2];
    if (store.out_stride == 1 && !store.scale && !store.bias && !store.residual && !store.gate &&
        store.low == -kInfinity && store.high == kInfinity) {
      std::copy_n(sums, width, store.out);
      return;
    }
    const float scale = store.scale ? *store.scale : 1, bias = store.bias ? *store.bias : 0;
    for (int64_t x = 0; x < width; ++x) {
      const float sum =
          sums[x] * scale + bias + (store.residual ? store.residual[x * store.residual_stride] : 0);
      const bool passes = !store.gate || store.gate[x * store.gate_stride] > 0;
      store.out[x * store.out_stride] = passes ? std::min(std::max(sum, store.low), store.high) : 0;
    }
  }

  Tensor filter_;
  PlanarKernel kernel_;
  int64_t row_floats_;
  int64_t pitch_;
  int64_t band_;  // Output rows for each filling of the planes.
  int64_t plane_floats_;
  std::vector<int64_t> offsets_;
};

}  // namespace

std::optional<double> planar_convolution_cycles(const Context& context, const Geometry& g) {
  if (!g.is_flat() || g.strides[2] != 1 || g.groups != 1 || g.output_channels > kMaxPlanarChannels) return {};
  // The planes hold the padding too, which must not dwarf the image.
  if (std::max(g.window_height(), g.strides[1]) > 2 * g.input[1] ||
      g.kernel[2] * g.dilations[2] > 2 * g.input[2])
    return {};
  const int64_t vectors = ceil_div(g.output[2], gemm_kernels().lanes);
  // Each unaligned load takes a cycle or more, and a short row has too few sums to hide the FMA's latency.
  const double tap = std::max(4.0, static_cast<double>(vectors) * std::max(1.2, 0.6 * g.output_channels));
  const double row = tap * volume(g.kernel) * g.input_channels;
  const double copies =
      1.5 * g.input_channels * g.input_pixels() + 2.0 * g.output_channels * g.output_pixels();
  return (row * g.batch * g.output[1] + copies) / context.threads.size();
}

std::unique_ptr<Layer> make_planar_convolution(Context& context, const Geometry& geometry,
                                               const Tensor& filter, Epilogue epilogue) {
  return std::make_unique<PlanarConvolution>(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
