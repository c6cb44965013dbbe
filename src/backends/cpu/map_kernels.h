#pragma once

#include "backends/cpu/simd/kernels.h"
#include "ir/graph.h"

namespace thaw::cpu {

// The kernel for a pointwise node, or null if it is rare enough to leave to the reference interpreter.
MapKernel map_kernel(const ir::Node& node);

}  // namespace thaw::cpu
