#pragma once

// One node as a model of its own, to reproduce a fault.

#include <optional>
#include <string>
#include <vector>

#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tf {

// A new placeholder of that type, or without a type the model's own constant of that name.
struct NodeInput {
  std::string name;
  std::optional<DType> dtype;
};

// A binary GraphDef of one of the graph's nodes, reading `inputs`.
std::string node_graph(const GraphDef& source, const std::string& node, const std::vector<NodeInput>& inputs);

}  // namespace thaw::tf
