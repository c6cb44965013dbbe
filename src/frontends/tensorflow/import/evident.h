#pragma once

// Finding the inputs and outputs of a graph that does not name them.

#include <vector>

#include "frontends/tensorflow/import/node_index.h"

namespace thaw::tf {

// What a graph with no signature is for: its last tensors, but for the machinery of training, saving,
// summaries and initialising, and for what is only left over from building loops. In the order of the file.
std::vector<Endpoint> evident_results(const NodeIndex& index);

// By position in the file, whether a node is inside a loop or on one side of a branch of TensorFlow 1.
std::vector<bool> enclosed_nodes(const NodeIndex& index);

// Whether the node reads a queue, or an iterator that outlives a call.
bool ends_pipeline(const NodeIndex& index, const NodeDef& node);

// The results of such nodes that some nodes read. There are none if those fill a queue themselves.
std::vector<Endpoint> pipeline_ends(const NodeIndex& index, std::span<const NodeDef* const> nodes);

// The nodes that the tensors depend on, their own included, in the order of the file.
std::vector<const NodeDef*> ancestors_of(const NodeIndex& index, std::span<const Endpoint> tensors);

}  // namespace thaw::tf
