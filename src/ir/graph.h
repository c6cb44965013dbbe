#pragma once

// The core graph: values, nodes and regions.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/ops.h"

namespace thaw::ir {

struct Node;
struct Graph;

// One result of a node.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  int64_t dim(int axis) const;  // Negative axes count from the end. Throws if there is no such axis.

  // The elements, if they are known before the run.
  const Tensor* constant() const;

  // Dense within the node's graph, for tables of Graph::value_count entries.
  int id() const;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;
};
using Values = std::vector<Value>;

// The node of the source model that a core node came from.
struct Origin {
  std::string name;
  std::string op;
};

struct Node {
  Op op;
  Values inputs;
  std::vector<Type> types;  // Of the results.
  std::vector<std::shared_ptr<const Graph>> regions;
  std::shared_ptr<const Origin> origin;  // May be null.
  std::vector<Tensor> known;             // The results, if they were computed but the node was kept.
  std::vector<std::optional<int64_t>> partly_known;  // The elements of a small integer result, or empty.
  const Graph* graph = nullptr;
  int id = 0;  // The position in graph->nodes.
  int first_value_id = 0;

  Kind kind() const { return op.kind(); }
  Family family() const { return family_of(kind()); }
  Value result(int index = 0) const { return {this, index}; }

  // The inputs without those that regions capture.
  std::span<const Value> operands() const;
  // The inputs that become the last parameters of a region.
  std::span<const Value> captures(int region) const;

  // Whether the node, or one inside it, must run even if nothing uses its results.
  bool has_side_effects() const;
  // Whether equal inputs always give equal results, with no side effect.
  bool is_pure() const;
};

// Nodes in an order in which they can run. A graph is closed: it sees outer values only as parameters.
// It is made by ir::trace and never changed; a pass builds a new one.
struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  Values params;  // Their nodes come first.
  Values results;
  int capture_count = 0;  // How many of the last params are captured values.
  int value_count = 0;
};
using GraphPtr = std::shared_ptr<const Graph>;

inline const Type& Value::type() const { return node->types[index]; }
inline int Value::id() const { return node->first_value_id + index; }

Values results_of(const Node& node);

bool is_composite(const Node& node, CompositeFn fn);
bool is_host(const Node& node, HostFn fn);

// For each value id, how many inputs and graph results refer to it.
std::vector<int> count_uses(const Graph& graph);

// Throws if the graph breaks a rule of the IR, or a type is not what inference gives.
void verify(const Graph& graph);

// The text form, one node a line.
std::string to_string(const Graph& graph);

}  // namespace thaw::ir
