#pragma once

// Which kernel computes a pointwise node.

#include "backends/cpu/simd/kernels.h"
#include "ir/graph.h"

namespace thaw::cpu {

constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

// These give null if there is none.
MapKernel binary_kernel(ir::BinaryFn fn, DType dtype);
MapKernel map_kernel(const ir::Node& node, DType operands);  // Not for a cast.

// Whether its values may stop the run, as a division by zero does.
bool can_fail(const ir::Node& node);

// Whether it would give another answer in a wider type, as a shift would.
bool depends_on_width(const ir::Node& node);

// For where(x > 0, y, 0) in float32, the gradient of a ReLU: x. Otherwise null.
ir::Value gate_of(const ir::Node& node);

}  // namespace thaw::cpu
