// Pointwise functions of quantised images. As layers, they run in chains and write into concatenations.

#include "backends/cpu/layers/byte_layers.h"
#include "base/memory.h"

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

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const int64_t channels = geometry_.output_channels, repeats = map_.repeats;
    const bool is_dense =
        std::max({images.input.stride, images.residual.stride, images.output.stride}) == channels;
    auto* const copies = reinterpret_cast<uint8_t*>(scratch);
    for (int64_t pixel = tile.first_unit; pixel < tile.end_unit;) {
      const int64_t end = repeats > 1 ? std::min(round_up(pixel + 1, repeats), tile.end_unit) : tile.end_unit;
      const int64_t step = !is_dense ? 1 : repeats > 1 ? std::min(most_copies(), end - pixel) : end - pixel;
      for (int64_t i = 0; i < step && repeats > 1; ++i)
        std::copy_n(images.residual.at<uint8_t>(pixel / repeats), channels, copies + i * channels);
      for (int64_t count = 0; pixel < end; pixel += count) {
        count = std::min(step, end - pixel);
        map_.run(images.input.at<uint8_t>(pixel), repeats > 1 ? copies : images.residual.at<uint8_t>(pixel),
                 images.output.at<uint8_t>(pixel), count * channels);
      }
    }
  }

 private:
  std::string algorithm() const override { return "quantised " + map_.name; }

  // A pixel that repeats is copied out, so that the kernel gets long runs.
  int64_t most_copies() const { return ceil_div(2048, geometry_.output_channels); }
  size_t work_bytes() const override { return most_copies() * geometry_.output_channels; }

  ByteMap map_;
};

}  // namespace

std::unique_ptr<Layer> make_byte_map(const Context& context, const Geometry& geometry, ByteMap map) {
  return std::make_unique<ByteMapLayer>(context, geometry, std::move(map));
}

}  // namespace thaw::cpu
