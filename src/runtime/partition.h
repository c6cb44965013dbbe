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

using PieceRunner = decltype(ir::Host::run);

struct Partition {
  ir::GraphPtr graph;             // For the CPU. Each piece has become a Host node.
  std::vector<Refusal> refusals;  // The old graph's nodes that stay on the CPU.
};

// The Host nodes have `label` for their origin's op, and run what `prepare` returns. It is called in their
// order, with those of a loop or a branch in that node's place.
Partition partition(const ir::Graph& graph, const Accelerator& accelerator, const std::string& label,
                    FunctionRef<PieceRunner(const Piece&)> prepare);

}  // namespace thaw::runtime
