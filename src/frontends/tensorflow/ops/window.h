#pragma once

// The geometry that convolutions, pools and patch extraction read from their attributes.

#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {

// The spatial entries of a channels-last list that has one for each axis. The other two must be 1.
Shape spatial_entries(const Shape& list, int spatial_rank, std::string_view what);

// The same for an attribute, in the node's data format.
Shape spatial_attribute(const OpNode& node, std::string_view key, int spatial_rank);

// The node's `padding` and `explicit_paddings`, with the given spatial strides and dilations (by default 1).
ir::Window window_of(const OpNode& node, Shape strides, Shape dilations = {});

// x[n, spatial..., c] -> [n, output..., cell of the window, c]. A cell in the padding holds `fill` or, if
// there is none, the nearest cell of x.
Value extract_windows(Value x, const Shape& size, const ir::Window& window, Value fill = {});

}  // namespace thaw::tf
