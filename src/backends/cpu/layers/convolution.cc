// The choice of algorithm.

#include <cmath>

#include "backends/cpu/layers/algorithms.h"

namespace thaw::cpu {

bool needs_exact_sums(const Tensor& weights) {
  const std::span values = weights.values<float>();
  return std::ranges::all_of(values, [](float w) { return w == std::floor(w); }) ||
         std::ranges::all_of(values, [](float w) { return w >= 0; }) ||
         std::ranges::all_of(values, [](float w) { return w <= 0; });
}

std::unique_ptr<Layer> make_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                        Epilogue epilogue) {
  const std::span<const float> weights = filter.values<float>();
  const bool depthwise = geometry.groups > 1 && geometry.groups == geometry.input_channels &&
                         geometry.groups == geometry.output_channels;
  // The window kernel skips the padding, which is the same as multiplying it only if no weight is infinite.
  if (depthwise && geometry.is_flat() &&
      std::ranges::all_of(weights, [](float w) { return std::isfinite(w); })) {
    return make_window_layer(context, geometry, WindowFn::Dot, weights, std::move(epilogue));
  }

  const double direct = gemm_convolution_cycles(context, geometry);
  const std::optional<WinogradChoice> winograd =
      needs_exact_sums(filter) ? std::nullopt : choose_winograd(context, geometry);
  const double best = winograd ? std::min(direct, winograd->cycles) : direct;
  if (planar_convolution_cycles(context, geometry).value_or(best) < best) {
    return make_planar_convolution(context, geometry, filter, std::move(epilogue));
  }
  if (best < direct)
    return make_winograd_convolution(context, geometry, filter, std::move(epilogue), *winograd);
  return make_gemm_convolution(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
