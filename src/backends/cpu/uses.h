#pragma once

// The bookkeeping of fusion.

#include <vector>

#include "ir/graph.h"

namespace thaw::cpu {

// Who reads each value of a graph, and which nodes some step has taken.
class Uses {
 public:
  explicit Uses(const ir::Graph& graph)
      : counts_(ir::count_uses(graph)), readers_(graph.value_count), taken_(graph.nodes.size()) {
    for (const auto& node : graph.nodes) {
      for (ir::Value input : node->inputs) readers_[input.id()].push_back(node.get());
    }
  }

  // Being a result of the graph counts too.
  int count(ir::Value value) const { return counts_[value.id()]; }

  // In graph order, once for each input.
  const std::vector<const ir::Node*>& readers(ir::Value value) const { return readers_[value.id()]; }

  // The only use of the value, if that is by a node that is still free.
  const ir::Node* sole_reader(ir::Value value) const {
    return count(value) == 1 && !readers(value).empty() && is_free(*readers(value)[0]) ? readers(value)[0]
                                                                                       : nullptr;
  }

  bool is_free(const ir::Node& node) const { return !taken_[node.id]; }
  void take(const ir::Node& node) { taken_[node.id] = true; }

 private:
  std::vector<int> counts_;
  std::vector<std::vector<const ir::Node*>> readers_;
  std::vector<bool> taken_;
};

}  // namespace thaw::cpu
