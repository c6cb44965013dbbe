#pragma once

// Splits a graph between an accelerator and the CPU.

#include "base/function_ref.h"
#include "runtime/device.h"

namespace thaw::runtime {

struct Refusal {
  const ir::Node* node;
  std::string reason;
};

// Why the accelerator cannot take the node as it stands, or else nothing.
std::string objection(const Accelerator& accelerator, const ir::Node& node);

// Nodes that leave the CPU together.
struct Piece {
  ir::GraphPtr graph;
  bool is_static;  // If not, it must be specialised, and split again, as its shapes turn up.
};

struct Partition {
  ir::GraphPtr graph;             // For the CPU. Each piece has become a Host node.
  std::vector<Refusal> refusals;  // The old graph's nodes that stay on the CPU.
};

// The Host nodes have `label` for their origin's op, and run what `prepare` returns.
Partition partition(const ir::Graph& graph, const Accelerator& accelerator, const std::string& label,
                    FunctionRef<Offload(const Piece&)> prepare);

}  // namespace thaw::runtime
