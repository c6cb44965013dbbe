#pragma once

// When the constant factors and terms after a layer may be merged, which changes their rounding. The CPU's
// kernels and the export to ONNX both ask.

#include <cmath>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace thaw::passes {

using Readers = FunctionRef<std::span<const ir::Node* const>(ir::Value)>;

// Whether the value's last bit can change a result by a whole step, as through a floor. Only the first few
// nodes that pass its elements on one by one are looked at.
bool feeds_steps(ir::Value value, Readers readers);

// A larger bias rounds digits of the sum away, and models count on just how: (y + 1.5 * 2^23) - 1.5 * 2^23
// is y rounded to a whole number, and y - mean is exact where two large products would have cancelled.
inline bool is_small_bias(double bias) { return std::abs(bias) <= 128; }

}  // namespace thaw::passes
