#pragma once

#include "import/lowering.h"

namespace thaw::import {

// For a node whose op is among the file's custom ops.
Values lower_custom_op(const OpNode& node);

}  // namespace thaw::import
