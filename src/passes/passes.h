#pragma once

// Core to core.

#include "ir/trace.h"

namespace thaw::passes {

// The rewrites that hold for any shapes. Run once, so that all plans share the constants that they make.
ir::GraphPtr simplify(const ir::Graph& graph, const ir::Folding& folding);

// The graph for more exact parameter types: shape arithmetic is folded, and the rewrites that need known
// sizes are done. The only composites that remain are the softmaxes and those of training.
ir::GraphPtr specialize(const ir::Graph& graph, std::span<const ir::Type> params, const ir::Folding& folding);

}  // namespace thaw::passes
