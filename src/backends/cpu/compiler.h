#pragma once

#include "backends/cpu/placement.h"

namespace thaw::cpu {

// A graph as steps, ready to run. It points into the graph.
struct Schedule {
  Block steps;
  std::vector<Buffer> buffers;
  std::vector<int> params;  // Buffers.
  std::vector<Operand> results;
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;  // For each worker.
};

Schedule compile(Context& context, const ir::Graph& graph);

}  // namespace thaw::cpu
