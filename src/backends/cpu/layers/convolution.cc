// The choice of algorithm.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"
#include "runtime/filters.h"

namespace thaw::cpu {

bool may_skip_padding(std::span<const float> weights) {
  return all_finite(weights.data(), std::ssize(weights));
}

Arithmetic arithmetic_for(Arithmetic wanted, const Geometry& g, const Tensor& weights) {
  // Below these, narrowing the input takes longer than it saves. Beyond the last, sums of bytes could
  // overflow.
  constexpr int64_t kLeastDepth = 24, kLeastColumns = 24, kMostBytes = 1 << 16;
  const int64_t depth = volume(g.kernel) * g.input_channels;
  // The same bytes, held in twice the room.
  if (wanted == Arithmetic::Int8 && !has_products_in(wanted)) wanted = Arithmetic::Int16;
  if (wanted == Arithmetic::Float32 || !has_products_in(wanted) || g.groups != 1 || depth < kLeastDepth ||
      g.output_channels < kLeastColumns || runtime::needs_exact_sums(weights.values<float>())) {
    return Arithmetic::Float32;
  }
  const bool fits_bytes =
      g.is_pointwise() && depth <= kMostBytes && may_skip_padding(weights.values<float>());
  return has_integer_sums(wanted) && !fits_bytes ? Arithmetic::Float32 : wanted;
}

std::unique_ptr<Layer> make_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                        Epilogue epilogue, Arithmetic arithmetic) {
  const std::span<const float> weights = filter.defined() ? filter.values<float>() : std::span<const float>();

  if (geometry.is_depthwise() && geometry.is_flat() && may_skip_padding(weights)) {
    return make_window_layer(context, geometry, WindowFn::Dot, weights, std::move(epilogue));
  }

  if (filter.defined() && suits_signal_filter(geometry))
    return make_signal_filter(context, geometry, filter, std::move(epilogue));

  const double direct = gemm_convolution_cycles(context, geometry, arithmetic);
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
  return make_gemm_convolution(context, geometry, filter, std::move(epilogue), arithmetic);
}

}  // namespace thaw::cpu
