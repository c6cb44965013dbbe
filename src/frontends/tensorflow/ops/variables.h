#pragma once

// Reading, writing and restoring variables.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// The value of the variable whose handle or reference is the given input.
Value read_variable(const OpNode& node, int position);

// Writing to input 0 also makes that the node's output, as the ops on reference variables have it.
void write_variable(const OpNode& node, int position, Value value);

}  // namespace thaw::tf
