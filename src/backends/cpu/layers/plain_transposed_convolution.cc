// A transposed convolution in plain loops. The fast ones multiply zeros beyond the image's edge, which are
// no part of the sum, so they would turn an infinite weight into NaNs there.

#include <numeric>

#include "backends/cpu/layers/algorithms.h"

namespace thaw::cpu {
namespace {

// Units are pixels of the output.
class PlainTransposedConvolution final : public Layer {
 public:
  PlainTransposedConvolution(Context& context, const Geometry& g, Tensor filter, Epilogue epilogue)
      : Layer(g, std::move(epilogue)), filter_(std::move(filter)) {
    tiling_ = {g.output_pixels(), 1, context.task_count(flops(), g.output_pixels())};
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t depth = g.input_channels / g.groups, columns = g.output_channels / g.groups;
    const float* const filter = filter_.defined() ? filter_.data<float>() : images.computed.filter;
    auto* const sums = reinterpret_cast<float*>(scratch);
    for (int64_t pixel = tile.first_unit; pixel < tile.end_unit; ++pixel) {
      std::fill_n(sums, g.output_channels, 0.0F);
      for (int64_t tap = 0; tap < volume(g.kernel); ++tap) {
        const std::optional<int64_t> source = source_of(pixel, tap);
        for (int64_t k = 0; source && k < g.output_channels; ++k) {
          const auto [group, column] = std::div(k, columns);
          const float* x = images.input.at(*source) + group * depth;
          const float* weights = filter + (tap * columns + column) * g.input_channels + group * depth;
          sums[k] += std::inner_product(x, x + depth, weights, 0.0F);
        }
      }
      const Store store = store_at(images, pixel, 0);
      store_sums(sums, g.output_channels, store);
      activate(store, 1, g.output_channels, scratch);
    }
  }

 private:
  std::string algorithm() const override { return "plain transposed"; }
  size_t work_bytes() const override { return geometry_.output_channels * kFloat; }

  // The input pixel that reaches an output pixel through a tap, if any does.
  std::optional<int64_t> source_of(int64_t pixel, int64_t tap) const {
    const Geometry& g = geometry_;
    int64_t source = 0, stride = 1;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t reach = tap % g.kernel[axis] * g.dilations[axis] - g.pad_before[axis];
      const auto [position, rest] = std::div(pixel % g.output[axis] - reach, g.strides[axis]);
      if (rest != 0 || position < 0 || position >= g.input[axis]) return {};
      source += position * stride;
      stride *= g.input[axis];
      pixel /= g.output[axis];
      tap /= g.kernel[axis];
    }
    return source + pixel * stride;
  }

  Tensor filter_;
};

}  // namespace

std::unique_ptr<Layer> make_plain_transposed_convolution(Context& context, const Geometry& geometry,
                                                         const Tensor& filter, Epilogue epilogue) {
  return std::make_unique<PlainTransposedConvolution>(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
