#pragma once

// Kernels cannot throw. One that meets a bad index, say, records its node and the elements at fault, and goes
// on with harmless ones. The interpreter then runs that node on the evidence, and so words the error.

#include <vector>

#include "ir/graph.h"

namespace thaw::cuda {

// As in kernels/map.cuh. All zeros until something fails.
struct Fault {
  uint64_t precedence;  // The complement of the node's id and the element's position, so that the first wins.
  uint32_t lock;
  uint64_t evidence[62];
};

// A kernel records so many elements of an input.
struct Exhibit {
  int input;
  int64_t count;
};

bool can_fail(const ir::Node& node);
std::vector<Exhibit> exhibits_of(const ir::Node& node);
bool evidence_fits(const ir::Node& node);

void throw_if_failed(const Fault& fault, const ir::Graph& graph);

}  // namespace thaw::cuda
