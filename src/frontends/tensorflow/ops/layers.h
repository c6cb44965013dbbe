#pragma once

// The parts of a layer that fused ops and recurrent cells repeat.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// The activation with the given op name, such as "Relu". `alpha` is LeakyRelu's slope.
Value activate(std::string_view name, Value x, float alpha = 0.2F);

// Adds a vector to the last axis, whose size must be the vector's.
Value add_bias(Value x, Value bias);

// Applies the `fused_ops` of a node that Grappler made to its channels-last product. Their operands are the
// node's inputs from the third on.
Value apply_fused_ops(const OpNode& node, Value product);

}  // namespace thaw::tf
