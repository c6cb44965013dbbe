#pragma once

// The ops whose gradient in TensorFlow is not their derivative.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// Makes the outputs of a node that has been lowered follow TensorFlow's gradient, if that is not the
// derivative of the lowering, or refuse differentiation if that gradient is not to be had.
void attach_gradient(const OpNode& node);

}  // namespace thaw::tf
