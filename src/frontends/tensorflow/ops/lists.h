#pragma once

// TensorLists and optionals.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// The gradients of TF2's loops and branches apply ZerosLike and AddN to lists and optionals. Null for any
// other node.
Lowering variant_lowering(const NodeDef& node);

}  // namespace thaw::tf
