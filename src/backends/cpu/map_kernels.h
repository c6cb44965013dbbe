#pragma once

// Which vector kernel computes a pointwise node.

#include "backends/cpu/simd/kernels.h"
#include "ir/graph.h"

namespace thaw::cpu {

// The kernel for a pointwise node, or null if it is rare enough to leave to the reference interpreter.
MapKernel map_kernel(const ir::Node& node);

// The y of a float32 select(y > 0, x, 0) whose result has y's shape, as in the gradient of a ReLU, or null.
ir::Value gate_of(const ir::Node& node);

}  // namespace thaw::cpu
