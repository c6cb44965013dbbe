// The transposition of a depthwise convolution. As a product, each channel would be a group of one column.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {
namespace {

// Units are rows of the output. Each input pixel of the rows that reach one is added to its sums.
class TransposedDepthwise final : public Layer {
 public:
  TransposedDepthwise(Context& context, const Geometry& g, Tensor filter, Epilogue epilogue)
      : Layer(g, std::move(epilogue)), filter_(std::move(filter)) {
    const int64_t rows = g.batch * g.output[1];
    tiling_ = {rows, 1, context.task_count(flops() / 8, rows)};
  }

  double flops() const override {
    return Layer::flops() * geometry_.input_pixels() / geometry_.output_pixels();
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t channels = g.output_channels;
    const float* const filter = filter_.defined() ? filter_.data<float>() : images.computed.filter;
    auto* const sums = reinterpret_cast<float*>(scratch);
    for (int64_t line = tile.first_unit; line < tile.end_unit; ++line) {
      const auto [image, y] = std::div(line, g.output[1]);
      std::fill_n(sums, g.output[2] * channels, 0.0F);
      for (int64_t ky = 0; ky < g.kernel[1]; ++ky) {
        const auto [row, rest] = std::div(y + g.pad_before[1] - ky * g.dilations[1], g.strides[1]);
        if (rest == 0 && row >= 0 && row < g.input[1])
          add_row(images.input, (image * g.input[1] + row) * g.input[2], filter + ky * g.kernel[2] * channels,
                  sums);
      }
      const Store store = store_at(images, line * g.output[2], 0);
      for (int64_t x = 0; x < g.output[2]; ++x) store_sums(sums + x * channels, channels, store.from_row(x));
      activate(store, g.output[2], channels, scratch);
    }
  }

 private:
  std::string algorithm() const override { return "transposed depthwise"; }
  size_t work_bytes() const override { return geometry_.output[2] * geometry_.output_channels * kFloat; }

  void add_row(const Pixels& input, int64_t first_pixel, const float* taps, float* sums) const {
    const Geometry& g = geometry_;
    for (int64_t kx = 0; kx < g.kernel[2]; ++kx, taps += g.output_channels) {
      const auto target = [&](int64_t column) {
        return column * g.strides[2] - g.pad_before[2] + kx * g.dilations[2];
      };
      int64_t first = 0, end = g.input[2];
      while (first < end && target(first) < 0) ++first;
      while (first < end && target(end - 1) >= g.output[2]) --end;
      if (first == end) continue;
      kernels_.add_products({end - first, g.output_channels, input.at(first_pixel + first), input.stride,
                             taps, 0, sums + target(first) * g.output_channels,
                             g.strides[2] * g.output_channels});
    }
  }

  UpdateKernels kernels_ = update_kernels();
  Tensor filter_;
};

}  // namespace

std::unique_ptr<Layer> make_transposed_depthwise(Context& context, const Geometry& geometry,
                                                 const Tensor& filter, Epilogue epilogue) {
  return std::make_unique<TransposedDepthwise>(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
