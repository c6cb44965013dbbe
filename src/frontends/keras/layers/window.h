#pragma once

// What convolutions, pools and convolutional cells share.

#include "frontends/keras/layers/call.h"

namespace thaw::keras {

// Applies `function` to x as [n, spatial..., channels], whatever its data format and number of batch axes.
Value as_images(const Call& call, Value x, int spatial_rank, FunctionRef<Value(Value)> function);

// As [spatial..., in, out], to be correlated with the image.
Value kernel_of(const Call& call, std::string_view name, int spatial_rank);

// For a kernel, with that `padding`. By default strides and dilations are the layer's.
ir::Window window_for(const Call& call, Value kernel, std::string_view padding);
ir::Window window_for(const Call& call, Value kernel, std::string_view padding, Shape strides,
                      Shape dilations);

// The tuned kernels are for two axes, so a sequence goes through them as an image of one row.
ir::Window with_one_row(ir::Window window);

Value convolve(Value x, Value kernel, const ir::Window& window, int64_t groups = 1);

}  // namespace thaw::keras
