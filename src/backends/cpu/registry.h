#pragma once

// Which kernel computes which op on which element type. Whatever has none runs on the interpreter.

#include "backends/cpu/step.h"

namespace thaw::cpu {

// Whether the node becomes a layer, which fusion matches together with its epilogue. Sizes are not looked at.
bool has_layer_kernel(const ir::Node& node);

// For a node that fusion has left. Null if there is no kernel for it, or none for its sizes or attributes.
std::unique_ptr<Step> make_kernel_step(Context& context, const ir::Node& node);

}  // namespace thaw::cpu
