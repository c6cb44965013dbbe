#pragma once

#include "import/lowering.h"

namespace thaw::import {

// The gradients of TF2's loops and branches apply ZerosLike and AddN to lists and optionals. Null for any
// other node.
Lowering variant_lowering(const formats::NodeDef& node);

}  // namespace thaw::import
