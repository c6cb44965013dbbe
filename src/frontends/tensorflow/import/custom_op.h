#pragma once

// Ops that a plug-in defines.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// For a node whose op is among the file's custom ops.
Values lower_custom_op(const OpNode& node);

}  // namespace thaw::tf
