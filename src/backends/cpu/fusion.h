#pragma once

// Deciding which nodes share a step.

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/uses.h"

namespace thaw::cpu {

// Finds the steps that do the work of several nodes, or need more than their node to be made: layers with
// their epilogues, chains of layers, pointwise groups and stretches of unknown shape. Takes their nodes in
// `uses`. Each step is returned at the id of the last of its nodes, by when all its inputs exist.
std::vector<StepPtr> fuse(Context& context, const ir::Graph& graph, Uses& uses);

}  // namespace thaw::cpu
