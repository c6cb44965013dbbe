#include "frontends/tensorflow/wiring.h"

#include "frontends/tensorflow/write/node_graph.h"

namespace thaw::tf {
namespace {

using frontend::SourceNode;

SourceNode source_node(const NodeDef& node) {
  SourceNode source{node.name, node.op};
  for (const std::string& input : node.inputs) {
    if (input.starts_with('^')) {
      source.awaited.push_back(input.substr(1));
    } else {
      source.inputs.push_back(input.find(':') == std::string::npos ? input + ":0" : input);
    }
  }
  if (node.op == "Const") source.role = SourceNode::Role::Constant;
  if (node.op == "Identity" && !source.inputs.empty()) source.role = SourceNode::Role::Identity;
  return source;
}

class GraphWiring final : public frontend::Wiring {
 public:
  explicit GraphWiring(const GraphDef& graph) : graph_(graph) {
    for (const NodeDef& node : graph.nodes) nodes_[node.name] = source_node(node);
  }

  const SourceNode* producer_of(const std::string& tensor) const override {
    const auto found = nodes_.find(tensor.substr(0, tensor.find(':')));
    return found == nodes_.end() ? nullptr : &found->second;
  }

  std::string graph_of(const SourceNode& node, const std::vector<Operand>& operands) const override {
    return node_graph(graph_, node.name, operands);
  }

 private:
  const GraphDef& graph_;
  std::map<std::string, SourceNode> nodes_;
};

}  // namespace

std::unique_ptr<frontend::Wiring> wiring_of(const GraphDef& graph) {
  return std::make_unique<GraphWiring>(graph);
}

}  // namespace thaw::tf
