#pragma once

// From the window of a convolution or a pool to a layer's geometry, if there is a layer for it.

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/uses.h"

namespace thaw::cpu {

// `image` is the side that the window moves over.
std::optional<Geometry> window_geometry(const Shape& image, const Shape& result,
                                        std::span<const int64_t> kernel, const ir::Window& window,
                                        int64_t groups);

std::optional<Geometry> pool_geometry(const Shape& image, const Shape& result, const ir::Pool& pool);

// A window with no padding of its own, which alone reads an image that is padded with `zero`, reads the bare
// image. Returns what it is to read, and changes the geometry to suit.
ir::Value absorb_padding(ir::Value image, double zero, Geometry& g, Uses& uses);

}  // namespace thaw::cpu
