// The sum of two quantised images. As a layer, it can end a chain and overwrite its residual.

#include "backends/cpu/layers/byte_layers.h"

namespace thaw::cpu {
namespace {

class ByteSumLayer final : public Layer {
 public:
  ByteSumLayer(const Context& context, const Geometry& g, const ByteSum& how, bool input_is_coarse)
      : Layer(g, {}), how_(how), input_is_coarse_(input_is_coarse) {
    constexpr double kCyclesPerElement = 0.6;
    const double cycles = kCyclesPerElement * static_cast<double>(g.output_pixels() * g.output_channels);
    tiling_ = {g.output_pixels(), 1, context.task_count(cycles, g.output_pixels())};
  }

  double flops() const override { return 0; }
  bool streams_rows() const override { return true; }

  void compute(const Images& images, const Tile& tile, std::byte* /*scratch*/) const override {
    const Pixels &coarse = input_is_coarse_ ? images.input : images.residual,
                 &fine = input_is_coarse_ ? images.residual : images.input;
    const int64_t channels = geometry_.output_channels;
    const bool is_dense = std::max({coarse.stride, fine.stride, images.output.stride}) == channels;
    const int64_t step = is_dense ? tile.end_unit - tile.first_unit : 1;
    for (int64_t pixel = tile.first_unit; pixel < tile.end_unit; pixel += step)
      kernel_(how_, coarse.at<uint8_t>(pixel), fine.at<uint8_t>(pixel), images.output.at<uint8_t>(pixel),
              step * channels);
  }

 private:
  std::string algorithm() const override { return "quantised sum"; }

  ByteSum how_;
  bool input_is_coarse_;
  ByteSumKernel kernel_ = byte_sum_kernel();
};

}  // namespace

std::unique_ptr<Layer> make_byte_sum(const Context& context, const Geometry& geometry, const ByteSum& how,
                                     bool input_is_coarse) {
  return std::make_unique<ByteSumLayer>(context, geometry, how, input_is_coarse);
}

}  // namespace thaw::cpu
