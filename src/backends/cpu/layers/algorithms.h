#pragma once

// The layers, one for each algorithm. Filters are laid out as the IR's; one that is computed is undefined.

#include "backends/cpu/layers/layer.h"

namespace thaw::cpu {

// Skipping the padding is the same as multiplying it only if every weight is finite.
bool may_skip_padding(std::span<const float> weights);

// The narrow arithmetic that is wanted, if the processor has it and it suits the layer, and otherwise
// float32.
Arithmetic arithmetic_for(Arithmetic wanted, const Geometry& geometry, const Tensor& weights);

// Picks the fastest of the algorithms below, which may be one in float32.
std::unique_ptr<Layer> make_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                        Epilogue epilogue, Arithmetic arithmetic = Arithmetic::Float32);

// Any convolution, as a matrix product whose left operand is read in place through a table of pointers.
// With `transposed`, a pointwise filter is [output channels, input channels].
std::unique_ptr<Layer> make_gemm_convolution(Context& context, const Geometry& geometry, const Tensor& filter,
                                             Epilogue epilogue, Arithmetic arithmetic = Arithmetic::Float32,
                                             bool transposed = false);
double gemm_convolution_cycles(const Context& context, const Geometry& geometry, Arithmetic arithmetic);

// One pixel times a matrix too large for the cache, or a smaller one of which half the rows can be skipped.
bool suits_vector_product(const Context& context, const Geometry& geometry, bool follows_relu = false);
std::unique_ptr<Layer> make_vector_product(Context& context, const Geometry& geometry, const Tensor& matrix,
                                           Epilogue epilogue);

// The geometry's input is the gradient and its output the image; the rest describes the forward convolution.
std::unique_ptr<Layer> make_transposed_convolution(Context& context, const Geometry& geometry,
                                                   const Tensor& filter, Epilogue epilogue);

std::unique_ptr<Layer> make_transposed_depthwise(Context& context, const Geometry& geometry,
                                                 const Tensor& filter, Epilogue epilogue);

// Slow, but right for weights that are not finite.
std::unique_ptr<Layer> make_plain_transposed_convolution(Context& context, const Geometry& geometry,
                                                         const Tensor& filter, Epilogue epilogue);

struct WinogradChoice {
  const WinogradKernels* kernels;
  Tiling tiling;
  double cycles;
};
// The best transform for the geometry, if any fits it.
std::optional<WinogradChoice> choose_winograd(const Context& context, const Geometry& geometry);
std::unique_ptr<Layer> make_winograd_convolution(Context& context, const Geometry& geometry,
                                                 const Tensor& filter, Epilogue epilogue,
                                                 const WinogradChoice& choice);

// For so few output channels that they would fill little of a vector.
std::optional<double> planar_convolution_cycles(const Context& context, const Geometry& geometry);
std::unique_ptr<Layer> make_planar_convolution(Context& context, const Geometry& geometry,
                                               const Tensor& filter, Epilogue epilogue);

// A long, constant filter from one channel to one.
bool suits_signal_filter(const Geometry& geometry);
std::unique_ptr<Layer> make_signal_filter(Context& context, const Geometry& geometry, const Tensor& filter,
                                          Epilogue epilogue);

// Depthwise convolution, pooling or dilation of flat images. `weights` is [height, width, channels], or empty
// for a pool. With `zero_padded`, a pool's padding is zeros that count.
std::unique_ptr<Layer> make_window_layer(Context& context, const Geometry& geometry, WindowFn fn,
                                         std::span<const float> weights, Epilogue epilogue,
                                         bool zero_padded = false);

Tiling tile_windows(const Context& context, const Geometry& geometry, int64_t part_channels, double cycles);

// With this many pixels for each thread, a product's arithmetic hides the wait for its weights.
inline constexpr int64_t kPixelsToHideWeights = 48;

// What one core reads from memory that no cache holds. Cost models need no better.
inline constexpr double kMemoryBytesPerCycle = 3.5;

}  // namespace thaw::cpu
