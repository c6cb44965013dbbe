// Pointwise functions of quantised images. As layers, they run in chains and write into concatenations.

#include "backends/cpu/layers/byte_layers.h"

namespace thaw::cpu {
namespace {

class ByteMapLayer final : public Layer {
 public:
  ByteMapLayer(const Context& context, const Geometry& g, ByteMap map) : Layer(g, {}), map_(std::move(map)) {
    constexpr double kCyclesPerElement = 0.5;
    const double cycles = kCyclesPerElement * static_cast<double>(g.output_pixels() * g.output_channels);
    tiling_ = {g.output_pixels(), 1, context.task_count(cycles, g.output_pixels())};
  }

  double flops() const override { return 0; }
  bool streams_rows() const override { return true; }

  void compute(const Images& images, const Tile& tile, std::byte* /*scratch*/) const override {
    const int64_t channels = geometry_.output_channels;
    const bool is_dense =
        std::max({images.input.stride, images.residual.stride, images.output.stride}) == channels;
    const int64_t step = is_dense && map_.repeats == 1 ? tile.end_unit - tile.first_unit : 1;
    for (int64_t pixel = tile.first_unit; pixel < tile.end_unit; pixel += step) {
      map_.run(images.input.at<uint8_t>(pixel), images.residual.at<uint8_t>(pixel / map_.repeats),
               images.output.at<uint8_t>(pixel), step * channels);
    }
  }

 private:
  std::string algorithm() const override { return "quantised " + map_.name; }

  ByteMap map_;
};

}  // namespace

std::unique_ptr<Layer> make_byte_map(const Context& context, const Geometry& geometry, ByteMap map) {
  return std::make_unique<ByteMapLayer>(context, geometry, std::move(map));
}

}  // namespace thaw::cpu
