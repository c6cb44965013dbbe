// The choice of algorithm.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"
#include "runtime/filters.h"

namespace thaw::cpu {

bool may_skip_padding(std::span<const float> weights) {
  return all_finite(weights.data(), std::ssize(weights));
}

std::unique_ptr<Layer> make_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                        Epilogue epilogue) {
  const std::span<const float> weights = filter.defined() ? filter.values<float>() : std::span<const float>();

  if (geometry.is_depthwise() && geometry.is_flat() && may_skip_padding(weights)) {
    return make_window_layer(context, geometry, WindowFn::Dot, weights, std::move(epilogue));
  }

  if (filter.defined() && suits_signal_filter(geometry))
    return make_signal_filter(context, geometry, filter, std::move(epilogue));

  const double direct = gemm_convolution_cycles(context, geometry);
  std::optional<WinogradChoice> winograd = choose_winograd(context, geometry);
  if (winograd && filter.defined() &&
      !runtime::suits_winograd({weights, geometry.input_channels, geometry.output_channels})) {
    winograd.reset();
  }
  const double best = winograd ? std::min(direct, winograd->cycles) : direct;
  if (planar_convolution_cycles(context, geometry).value_or(best) < best) {
    return make_planar_convolution(context, geometry, filter, std::move(epilogue));
  }
  if (best < direct)
    return make_winograd_convolution(context, geometry, filter, std::move(epilogue), *winograd);
  return make_gemm_convolution(context, geometry, filter, std::move(epilogue));
}

}  // namespace thaw::cpu
