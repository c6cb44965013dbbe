#pragma once

// One node as a model of its own, to reproduce a fault.

#include <string>
#include <vector>

#include "frontends/common/wiring.h"
#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tf {

// A binary GraphDef of one of the graph's nodes, reading `inputs`.
std::string node_graph(const GraphDef& source, const std::string& node,
                       const std::vector<frontend::Wiring::Operand>& inputs);

}  // namespace thaw::tf
