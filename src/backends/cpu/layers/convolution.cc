// The choice of algorithm.

#include <cmath>

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {

bool may_skip_padding(std::span<const float> weights) {
  return all_finite(weights.data(), std::ssize(weights));
}

bool needs_exact_sums(std::span<const float> weights) {
  return std::ranges::all_of(weights, [](float w) { return w == std::floor(w); }) ||
         std::ranges::all_of(weights, [](float w) { return w >= 0; }) ||
         std::ranges::all_of(weights, [](float w) { return w <= 0; });
}

std::unique_ptr<Layer> make_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                        Epilogue epilogue) {
  const std::span<const float> weights = filter.defined() ? filter.values<float>() : std::span<const float>();

  if (geometry.is_depthwise() && geometry.is_flat() && may_skip_padding(weights)) {
    return make_window_layer(context, geometry, WindowFn::Dot, weights, std::move(epilogue));
  }

  const double direct = gemm_convolution_cycles(context, geometry);
  const std::optional<WinogradChoice> winograd =
      filter.defined() && needs_exact_sums(weights) ? std::nullopt : choose_winograd(context, geometry);
  const double best = winograd ? std::min(direct, winograd->cycles) : direct;
  if (planar_convolution_cycles(context, geometry).value_or(best) < best) {
    return make_planar_convolution(context, geometry, filter, std::move(epilogue));
  }
  if (best < direct)
    return make_winograd_convolution(context, geometry, filter, std::move(epilogue), *winograd);
  return make_gemm_convolution(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
