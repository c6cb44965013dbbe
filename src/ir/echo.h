#pragma once

// The op that tests the link to an FPGA board: it goes there and back, and elsewhere is a copy.

#include "ir/graph.h"

namespace thaw::ir {

// `x` must be int32, and have `size` elements: 4 or 1024, as the boards' two echo modules take.
Value echo(Value x, int64_t size);

bool is_echo(const Node& node);

}  // namespace thaw::ir
