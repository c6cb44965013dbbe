#pragma once

// Reverse-mode differentiation of the core graph.

#include "ir/trace.h"

namespace thaw::autodiff {

struct Differentiated {
  ir::Values results;
  ir::Values gradients;  // Zeros for an argument that the first result does not depend on.
};

// Adds to the current trace the graph, applied to `arguments`, and the gradients of its first result, a float
// scalar, with respect to its first `count` parameters. Throws, naming the node, if one between them has no
// gradient.
Differentiated differentiate(const ir::Graph& graph, const ir::Values& arguments, size_t count);

}  // namespace thaw::autodiff
