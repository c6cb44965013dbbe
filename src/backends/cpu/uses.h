#pragma once

// The bookkeeping of fusion.

#include <algorithm>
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

  // The first node after the last of `nodes` that reads one of them, or `also`.
  const ir::Node* next_reader(const std::vector<const ir::Node*>& nodes, ir::Value also = {}) const {
    const ir::Node* first = nullptr;
    const auto consider = [&](ir::Value value) {
      const auto later =
          std::ranges::upper_bound(readers(value), nodes.empty() ? -1 : nodes.back()->id, {}, &ir::Node::id);
      if (later != readers(value).end() && (!first || (*later)->id < first->id)) first = *later;
    };
    if (also) consider(also);
    for (const ir::Node* node : nodes) consider(node->result());
    return first;
  }

  bool is_free(const ir::Node& node) const { return !taken_[node.id]; }
  void take(const ir::Node& node) { taken_[node.id] = true; }

 private:
  std::vector<int> counts_;
  std::vector<std::vector<const ir::Node*>> readers_;
  std::vector<bool> taken_;
};

}  // namespace thaw::cpu
