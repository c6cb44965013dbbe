#pragma once

// Finds nodes and tensors by the names that a file gives them.

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "frontends/tensorflow/files/graph_def.h"
#include "frontends/tensorflow/files/op_library.h"

namespace thaw::tf {

// The "output" that a control edge leaves from.
inline constexpr int kControl = -1;

// One output of one node.
struct Endpoint {
  const NodeDef* node = nullptr;
  int output = 0;

  auto operator<=>(const Endpoint&) const = default;
};

// "node:2", or "node" for its control output.
std::string tensor_name(Endpoint endpoint);

class NodeIndex {
 public:
  explicit NodeIndex(const GraphDef& graph, const CustomOps* custom_ops = nullptr);

  // The body of one of the graph's functions. Each argument is a node with one output.
  NodeIndex(const GraphDef& graph, std::span<const NodeDef> nodes, std::span<const NodeDef> arguments,
            const CustomOps* custom_ops = nullptr);

  const GraphDef& graph() const { return graph_; }

  // Null if there is no such node.
  const NodeDef* find(std::string_view name) const;

  // Reads any spelling of a node's input. The endpoint's node is null if the name leads nowhere.
  Endpoint resolve(std::string_view input) const;

  // The node whose output is the first input, or null.
  const NodeDef* first_input(const NodeDef& node) const;

  // How many outputs a node has, as far as its attributes and the registry tell.
  int output_count(const NodeDef& node) const;

 private:
  using NodesByName = std::unordered_map<std::string_view, const NodeDef*>;

  Endpoint resolve_in_function(std::string_view input) const;
  int first_output_named(const NodeDef& node, std::string_view name) const;

  const GraphDef& graph_;
  const CustomOps* custom_ops_;
  bool is_function_;
  NodesByName nodes_;
  NodesByName arguments_;
};

// Null if the node lacks the attribute.
const Attribute* find_attribute(const NodeDef& node, std::string_view key);

// Whether the node's op is one of some names that are separated by spaces.
bool has_op(const NodeDef& node, std::string_view ops);

bool is_placeholder(const NodeDef& node);

// The `shape` attribute of a placeholder or a variable.
PartialShape declared_shape(const NodeDef& node, int producer);

}  // namespace thaw::tf
