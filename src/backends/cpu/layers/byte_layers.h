#pragma once

// The layers of quantised models, from bytes to bytes. Their geometries have elements of one byte.

#include <functional>

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/simd/integers.h"

namespace thaw::cpu {

struct ByteFilter {
  const Tensor& weights;
  ByteGrid grid;
  std::vector<int32_t> bias;  // For each channel.
};

// A convolution of one group, or a dense layer. Without a requantisation, it stores its sums as int32.
inline constexpr int64_t kMostBytesInASum = 1 << 17;
std::unique_ptr<Layer> make_byte_convolution(Context& context, const Geometry& geometry, ByteGrid input,
                                             ByteFilter filter, const std::optional<ir::Requantization>& how);

// Of flat images. With more taps than this, a sum in float32 could round.
inline constexpr int64_t kMostCellsOfBytes = 256;
std::unique_ptr<Layer> make_byte_depthwise(Context& context, const Geometry& geometry, ByteGrid input,
                                           ByteFilter filter, const ir::Requantization& how);

// As make_window_layer. The weights are less their zero point.
std::unique_ptr<Layer> make_byte_window_layer(Context& context, const Geometry& geometry, WindowFn fn,
                                              std::span<const float> weights, ByteGrid input,
                                              Requantizer requantizer, bool zero_padded = false);

// A function of the input's elements and, if there is one, the residual's.
struct ByteMap {
  std::string name;
  std::function<void(const uint8_t* input, const uint8_t* residual, uint8_t* out, int64_t count)> run;
  int64_t repeats = 1;  // How many pixels of the input go with one of the residual.
};
std::unique_ptr<Layer> make_byte_map(const Context& context, const Geometry& geometry, ByteMap map);

}  // namespace thaw::cpu
