#pragma once

// Finding the outputs of a graph that does not name them.

#include <vector>

#include "frontends/tensorflow/import/node_index.h"

namespace thaw::tf {

// What a graph with no signature is for: its last tensors, but for the machinery of training, saving,
// summaries and initialising, and for what is only left over from building loops. In the order of the file.
std::vector<Endpoint> evident_results(const NodeIndex& index);

// The nodes that the tensors depend on, their own included, in the order of the file.
std::vector<const NodeDef*> ancestors_of(const NodeIndex& index, std::span<const Endpoint> tensors);

}  // namespace thaw::tf
