#pragma once

// The kernels of the pointwise ops, by where they come from. Each function gives null for what it lacks.

#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// Our own, for the float32 functions that networks are made of.
MapKernel float_kernel(ir::UnaryFn fn);
MapKernel float_kernel(ir::BinaryFn fn);
MapKernel swish_kernel();  // x * sigmoid(x).
MapKernel gate_kernel();   // a > 0 ? b : 0.

// clamp(a * factor + term), times or over `last`, and then perhaps plus or times b. The kernel's c is these.
struct ScalarOps {
  float factor = 1, term = -0.0F, low = -kInfinity, high = kInfinity, last = 1;
};
MapKernel scalar_ops_kernel(bool divides, std::optional<ir::BinaryFn> with_b);

// Highway's, for the other elementary functions.
MapKernel library_kernel(ir::UnaryFn fn, DType dtype);
MapKernel library_kernel(ir::BinaryFn fn, DType dtype);

// Plain loops. A division of integers throws if a divisor is zero.
MapKernel loop_kernel(ir::UnaryFn fn, DType dtype);
MapKernel loop_kernel(ir::BinaryFn fn, DType dtype);
MapKernel loop_kernel(ir::CompareFn fn, DType dtype);
MapKernel select_kernel(size_t element_size);
MapKernel cast_kernel(DType from, DType to);
MapKernel power_kernel(int exponent);  // Of a float32, to a small constant.

}  // namespace thaw::cpu
