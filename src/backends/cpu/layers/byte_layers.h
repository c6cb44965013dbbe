#pragma once

// The layers of quantised models, from bytes to bytes. Their geometries have elements of one byte.

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/simd/integers.h"

namespace thaw::cpu {

struct ByteFilter {
  const Tensor& weights;
  ByteGrid grid;
  std::vector<int32_t> bias;  // For each channel.
};

// A convolution of one group, or a dense layer.
inline constexpr int64_t kMostBytesInASum = 1 << 17;
std::unique_ptr<Layer> make_byte_convolution(Context& context, const Geometry& geometry, ByteGrid input,
                                             ByteFilter filter, const ir::Requantization& how);

// As make_window_layer. The weights are less their zero point. With more cells than this, a sum could round.
inline constexpr int64_t kMostCellsOfBytes = 256;
std::unique_ptr<Layer> make_byte_window_layer(Context& context, const Geometry& geometry, WindowFn fn,
                                              std::span<const float> weights, ByteGrid input,
                                              Requantizer requantizer, bool zero_padded = false);

// One of the terms is the input, and the other the residual.
std::unique_ptr<Layer> make_byte_sum(const Context& context, const Geometry& geometry, const ByteSum& how,
                                     bool input_is_coarse);

}  // namespace thaw::cpu
