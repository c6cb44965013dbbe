#pragma once

// The definition of the core ops, written to be plainly right: constant folder, test oracle, and fallback for
// whatever a back end has no kernel for.

#include <vector>

#include "ir/trace.h"

namespace thaw::reference {

// Runs one node, regions included. Checks the inputs' actual shapes; errors name the node's origin.
// A result may share storage with an input, and an input that is_exclusive() may be overwritten.
std::vector<Tensor> evaluate(const ir::Node& node, std::vector<Tensor> inputs);

std::vector<Tensor> run(const ir::Graph& graph, std::vector<Tensor> arguments);

// Constant folding through evaluate(). It declines a node that fails, or whose results dwarf its inputs.
ir::Folding folding(bool keep_nodes = false);

// For looking at a model without running it: enough to work out sizes, and nothing that could take long.
ir::Folding frugal_folding();

}  // namespace thaw::reference
