#pragma once

// From a graph with known shapes to the CPU's steps.

#include "backends/cpu/placement.h"

namespace thaw::cpu {

// A graph as steps, ready to run. It points into the graph.
struct Schedule {
  Block steps;
  std::vector<Buffer> buffers;
  std::vector<Operand> state;
  std::vector<int> params;  // Buffers.
  std::vector<Operand> results;
  size_t arena_bytes = 0;
  size_t shared_bytes = 0;
  size_t scratch_bytes = 0;  // For each worker.
};

// The first `state_count` parameters keep their places from run to run, and take the values of the results.
Schedule compile(Context& context, const ir::Graph& graph, size_t state_count = 0);

}  // namespace thaw::cpu
