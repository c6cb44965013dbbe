#pragma once

// Recognising the nodes that a layer's kernel can compute.

#include <optional>

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/uses.h"

namespace thaw::cpu {

// Each takes the nodes that it matches.

// A convolution or matrix product with constant weights, a pool or a dilation, with its epilogue.
std::optional<BoundLayer> match_layer(Context& context, const ir::Node& node, Uses& uses);

// A factor for each channel that no layer has taken, as in a batch norm, with its epilogue.
std::optional<BoundLayer> match_affine(Context& context, const ir::Node& node, Uses& uses);

// A convolution or matrix product whose weights are computed, with its epilogue.
StepPtr match_computed_layer(Context& context, const ir::Node& node, Uses& uses);

// The gradient of a filter or of a pool.
StepPtr match_gradient(Context& context, const ir::Node& node);

}  // namespace thaw::cpu
