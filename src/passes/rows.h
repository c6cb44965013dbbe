#pragma once

// Proving that a batch may be split or joined.

#include "ir/graph.h"

namespace thaw::passes {

// The parameters whose first size is unknown hold a batch, one example to a row, and the others apply to all
// of it. Returns whether it can be proved that each result has a row for each example, which is what a batch
// of that example alone would give. Checks that may stop the run do not count.
bool has_independent_rows(const ir::Graph& graph);

}  // namespace thaw::passes
