#pragma once

// Preparing a graph for the GPU, and saying what it cannot run.

#include "ir/graph.h"
#include "thaw/options.h"

namespace thaw::cuda {

// The graph with no regions and no empty operands: composites are inlined and loops unrolled. Products get
// operands that the kernels take, in the precision that was asked for.
ir::GraphPtr lower(const ir::Graph& graph, Precision precision);

// As runtime::Accelerator::objection.
std::string objection(const ir::Node& node);

}  // namespace thaw::cuda
