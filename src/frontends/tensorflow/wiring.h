#pragma once

// A GraphDef's edges, for the search for a wrong node.

#include <memory>

#include "frontends/common/wiring.h"
#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tf {

// The graph must outlive the result.
std::unique_ptr<frontend::Wiring> wiring_of(const GraphDef& graph);

}  // namespace thaw::tf
