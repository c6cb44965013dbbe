#pragma once

// Graphs are built by running ordinary code: inside trace(), emit() and the functions of ir/build.h append
// nodes to the innermost graph that this thread is building. A value of an enclosing graph may be used
// directly, and is captured. Types are inferred, and constants folded, as each node is added.

#include <optional>
#include <span>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace thaw::ir {

struct Folding {
  // Computes a pure node from constant inputs, or declines. Null folds nothing. See reference::folding().
  std::function<std::optional<std::vector<Tensor>>(const Node& node, std::span<const Tensor> inputs)>
      evaluate;
  // Keeps folded nodes in the graph, so that tests can make kernels run them. Value::constant() still works.
  bool keep_nodes = false;
  // Whether to compute lists too. Their nodes are always kept, and each holds a copy of the list.
  bool lists = false;
};

using Body = FunctionRef<Values(const Values&)>;
using Branch = FunctionRef<Values()>;

// Builds a graph from what `body` does to its parameters. Nodes that no result or effect needs are dropped.
GraphPtr trace(std::span<const Type> params, const Folding& folding, Body body);

// Adds a node without regions. Throws, naming the current origin, if the inputs do not suit the op.
Values emit(const Op& op, const Values& inputs);

// A constant condition runs only its branch, in place. Result types are the join of the branches'.
// A branch that throws Error::Kind::BadInput while it is built fails only if it is taken.
Values if_else(Value condition, Branch then_branch, Branch else_branch);

// The callbacks run again with wider types until the loop's types settle, so they must be repeatable.
// A body that throws Error::Kind::BadInput while it is built fails only if it is entered.
Values while_loop(const Values& initial, FunctionRef<Value(const Values&)> condition, Body body);

// The same, for a loop that has been traced before. Its values are taken to change, which saves a pass.
Values rebuilt_loop(const Values& initial, FunctionRef<Value(const Values&)> condition, Body body);

// `definition` must use no outer value but constants.
Values composite(CompositeFn fn, const Values& operands, Body definition);

// Nodes added during this object's life come from the given source node.
class OriginScope {
 public:
  explicit OriginScope(std::shared_ptr<const Origin> origin);
  ~OriginScope();
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  std::shared_ptr<const Origin> previous_;
};

// Offered each node of an old graph with its inputs in the new one. Returns the node's new results, or
// nothing to have the node copied as it is.
using Rule = FunctionRef<std::optional<Values>(const Node& old, const Values& inputs)>;

// Copies a graph's nodes into the current trace, regions included, with `arguments` for its parameters.
Values replay(const Graph& graph, const Values& arguments);
Values replay(const Graph& graph, const Values& arguments, Rule rule);

// Copies one node, with new inputs.
Values replay(const Node& node, const Values& inputs);

}  // namespace thaw::ir
