#pragma once

// Rewriting the nodes that have no kernel into ones that have: half precision and small integers into wider
// types, complex numbers into their parts, and several axes into one at a time.

#include "backends/cpu/context.h"
#include "ir/graph.h"

namespace thaw::cpu {

// The graph itself if there is nothing to rewrite.
ir::GraphPtr legalize(Context& context, ir::GraphPtr graph);

}  // namespace thaw::cpu
