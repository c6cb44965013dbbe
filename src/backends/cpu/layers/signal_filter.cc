// A long filter over a signal of one channel, as in resampling. The vectors run along the taps, so each lane
// sums a part of them. That also rounds less than one long sum, which matters where a filter nearly cancels
// its input. Units are output samples.

#include "backends/cpu/layers/algorithms.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kLeastTaps = 64;
constexpr double kTapsPerCycle = 8;

class SignalFilter final : public Layer {
 public:
  SignalFilter(Context& context, const Geometry& g, Tensor filter, Epilogue epilogue)
      : Layer(g, std::move(epilogue)), filter_(std::move(filter)) {
    const int64_t samples = g.output_pixels();
    tiling_ = {samples, 1,
               context.task_count(static_cast<double>(samples * g.kernel[2]) / kTapsPerCycle, samples)};
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t taps = g.kernel[2];
    for (int64_t unit = tile.first_unit; unit < tile.end_unit; ++unit) {
      const auto [signal, sample] = std::div(unit, g.output[2]);
      const int64_t start = sample * g.strides[2] - g.pad_before[2];
      const bool is_in_place = images.input.stride == 1 && start >= 0 && start + taps <= g.input[2];
      auto* const copy = reinterpret_cast<float*>(scratch);
      for (int64_t tap = 0; tap < taps && !is_in_place; ++tap) {
        const float* value = pixel_under(g, images.input, signal, 0, sample, 0, tap);
        copy[tap] = value ? *value : 0;
      }
      const float* window = is_in_place ? images.input.at(signal * g.input[2] + start) : copy;
      const float sum = dot_product(window, filter_.data<float>(), taps);
      store_sums(&sum, 1, store_at(images, unit, 0));
    }
    activate(store_at(images, tile.first_unit, 0), tile.end_unit - tile.first_unit, 1, scratch);
  }

 private:
  std::string algorithm() const override { return "signal filter"; }
  size_t work_bytes() const override { return geometry_.kernel[2] * sizeof(float); }

  Tensor filter_;
};

}  // namespace

bool suits_signal_filter(const Geometry& g) {
  const bool is_one_row =
      g.is_flat() && g.input[1] == 1 && g.output[1] == 1 && g.kernel[1] == 1 && g.pad_before[1] == 0;
  return is_one_row && g.input_channels == 1 && g.output_channels == 1 && g.kernel[2] >= kLeastTaps &&
         g.dilations[2] == 1;
}

std::unique_ptr<Layer> make_signal_filter(Context& context, const Geometry& geometry, const Tensor& filter,
                                          Epilogue epilogue) {
  return std::make_unique<SignalFilter>(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
