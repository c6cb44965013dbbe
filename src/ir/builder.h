#pragma once

// The state behind ir/trace.h. Private to src/ir.

#include <map>

#include "ir/trace.h"

namespace thaw::ir {

// A finished region, and the values of the enclosing graph for its last parameters.
struct Region {
  GraphPtr graph;
  Values captures;
};

// A graph that is being built. While it lives, it is the one that this thread adds nodes to.
class Builder {
 public:
  enum class Outer : uint8_t { Captured, OnlyConstants };

  explicit Builder(const Folding& folding);         // A whole graph.
  explicit Builder(Outer outer = Outer::Captured);  // A region of the current one.
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  static Builder& current();

  const Folding& folding() const { return folding_; }

  // These come before any capture.
  Value add_param(const Type& type);
  Value add_param_like(Value outer);  // With all that is known about `outer`.

  // Adds a node, or the constants that it folds to. Its inputs may belong to enclosing graphs.
  Values add(const Op& op, Values inputs, std::vector<Type> types, std::vector<GraphPtr> regions = {});

  // The value as one of this graph: itself, a capture, or a copy of a constant.
  Value localize(Value value);

  Region finish(const Values& results);

 private:
  Node& append(Node node);
  Value add_constant(Tensor tensor);
  std::optional<std::vector<Tensor>> fold(const Node& node) const;

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder* interrupted_;
  Builder* parent_ = nullptr;
  Folding folding_;
  Outer outer_ = Outer::OnlyConstants;
  int depth_ = 0;
  std::map<std::pair<const Node*, int>, Value> localized_;
  Values captures_;
};

// Null outside any OriginScope.
const std::shared_ptr<const Origin>& current_origin();

// Drops what no result or effect needs, in regions too: nodes, captures, loop values and branch results.
// Numbers what is left. Returns which parameters remain. The graph must be the only owner of its regions.
std::vector<bool> prune(Graph& graph);

}  // namespace thaw::ir
