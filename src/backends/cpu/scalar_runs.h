#pragma once

// Ops with constant scalars take longer to load and store than to compute, and activations are full of them.
// So one kernel does a run of them, each rounded as it would be alone.

#include <span>
#include <vector>

#include "backends/cpu/simd/maps.h"
#include "ir/graph.h"

namespace thaw::cpu {

struct ScalarRun {
  std::vector<const ir::Node*> nodes;
  ir::Value x, other;  // The second is null unless the run ends by adding it, or multiplying by it.
  ScalarOps ops;
  MapKernel kernel;
};

// Those of two nodes or more, among a chain's.
std::vector<ScalarRun> find_scalar_runs(std::span<const ir::Node* const> chain);

}  // namespace thaw::cpu
