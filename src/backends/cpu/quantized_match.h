#pragma once

// Which quantised composites run as layers of bytes. The others run as their definitions.

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/uses.h"

namespace thaw::cpu {

// Whether the node is one of those others.
bool lacks_byte_layer(const ir::Node& node);

// Takes the node, and the padding of its input.
std::optional<BoundLayer> match_byte_layer(Context& context, const ir::Node& node, Uses& uses);

}  // namespace thaw::cpu
