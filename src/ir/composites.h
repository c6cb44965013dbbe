#pragma once

// The composites that front ends build.

#include "ir/graph.h"

namespace thaw::ir {

// (x), over the last axis.
Value softmax(Value x);
Value log_softmax(Value x);

// (x, constant block[m], paddings or crops[m,2]), as TensorFlow's SpaceToBatchND and BatchToSpaceND.
Value space_to_batch(Value x, const Shape& block, Value paddings);
Value batch_to_space(Value x, const Shape& block, Value crops);

}  // namespace thaw::ir
