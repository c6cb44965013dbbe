// Which nodes a graph needs, where it can be cut, and inlining.

#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/import/evident.h"
#include "frontends/tensorflow/import/registry.h"
#include "frontends/tensorflow/write/graph_def.h"

namespace thaw::tf {
namespace {

using NodeSet = std::unordered_set<const NodeDef*>;

bool contains(std::span<const Endpoint> tensors, Endpoint tensor) {
  return std::ranges::count(tensors, tensor) > 0;
}

// Adds to `marked` each of the nodes that reads a marked one, or a marked feed.
void mark_readers(const NodeIndex& index, const std::vector<const NodeDef*>& nodes,
                  std::span<const Endpoint> feeds, NodeSet& marked) {
  for (size_t before = SIZE_MAX; std::exchange(before, marked.size()) != marked.size();) {
    for (const NodeDef* node : nodes) {
      for (const std::string& name : node->inputs) {
        const Endpoint input = index.resolve(name);
        if (marked.contains(input.node) || contains(feeds, input)) marked.insert(node);
      }
    }
  }
}

// No cut can pass through one of TensorFlow 1's loops or branches.
void add_their_loops_and_branches(const NodeIndex& index, const std::vector<const NodeDef*>& nodes,
                                  NodeSet& marked) {
  const std::vector<bool> is_enclosed = enclosed_nodes(index);
  for (size_t before = SIZE_MAX; std::exchange(before, marked.size()) != marked.size();) {
    for (const NodeDef* node : nodes) {
      for (const std::string& name : node->inputs) {
        const NodeDef* source = index.resolve(name).node;
        if (source && is_enclosed[source - index.graph().nodes.data()] &&
            (marked.contains(source) || marked.contains(node)))
          marked.insert({source, node});
      }
    }
  }
}

const FunctionDef* function_to_inline(const GraphDef& graph, const NodeDef& node) {
  const Attribute* f =
      has_op(node, "PartitionedCall StatefulPartitionedCall") ? find_attribute(node, "f") : nullptr;
  const auto found =
      f && f->functions.size() == 1 ? graph.functions.find(f->functions[0].name) : graph.functions.end();
  if (found == graph.functions.end()) return nullptr;
  // A function refers to outputs by name, and their positions are known only for the ops that Thaw has.
  const auto is_plain = [](const NodeDef& inner) {
    return find_op(inner.op) && std::ranges::all_of(inner.attributes, [](const auto& entry) {
             return entry.second.placeholder.empty();
           });
  };
  return std::ranges::all_of(found->second.nodes, is_plain) ? &found->second : nullptr;
}

class Inliner {
 public:
  explicit Inliner(GraphDef& graph) : graph_(graph) {
    for (const NodeDef& node : graph.nodes) names_.insert(node.name);
  }

  // The call itself becomes an IdentityN of the results.
  void add(NodeDef call, int depth = 0) {
    const FunctionDef* function = function_to_inline(graph_, call);
    const auto controls =
        std::ranges::find_if(call.inputs, [](const auto& name) { return name.starts_with('^'); });
    if (!function || controls - call.inputs.begin() != function->inputs.size()) return keep(std::move(call));
    if (depth > kMaxNesting) unsupported("functions call each other more than {} deep", kMaxNesting);

    std::vector<NodeDef> arguments;
    for (const ArgDef& argument : function->inputs) arguments.push_back({argument.name, "_Arg"});
    const NodeIndex index(graph_, function->nodes, arguments);
    std::map<const NodeDef*, std::string> renamed;
    for (const NodeDef& node : function->nodes) renamed[&node] = new_name(call.name + "/" + node.name);
    const auto outside = [&](const std::string& name) {
      const auto [node, output] = index.resolve(name);
      if (!node) fail("the function {} refers to {}, which it lacks", quote(function->name), quote(name));
      if (renamed.contains(node))
        return output == kControl ? "^" + renamed[node] : fmt::format("{}:{}", renamed[node], output);
      const std::string& given = call.inputs[node - arguments.data()];
      return output == kControl ? "^" + given.substr(0, given.rfind(':')) : given;
    };

    for (const NodeDef& node : function->nodes) {
      NodeDef copy{renamed[&node],
                   node.op,
                   {},
                   node.attributes,
                   std::make_shared<NodeHome>(NodeHome{function->name, node.name})};
      for (const std::string& input : node.inputs) copy.inputs.push_back(outside(input));
      copy.inputs.insert(copy.inputs.end(), controls, call.inputs.end());
      add(std::move(copy), depth + 1);
    }
    NodeDef results{call.name, function->outputs.empty() ? "NoOp" : "IdentityN"};
    for (const ArgDef& output : function->outputs)
      results.inputs.push_back(outside(function->returns.at(output.name)));
    for (const std::string& name : function->control_returns) results.inputs.push_back(outside("^" + name));
    results.inputs.insert(results.inputs.end(), controls, call.inputs.end());
    if (!function->outputs.empty()) results.attributes["T"] = call.attributes["Tout"];
    mark_as_list(results.attributes, "T");
    keep(std::move(results));
  }

  std::vector<NodeDef> nodes;

 private:
  std::string new_name(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  // A function waits for all its reads of variables and tables before it returns. Its results wait for those
  // that they use anyway, and waiting for the others would keep them from being pruned.
  void keep(NodeDef node) {
    const bool only_waits = has_op(node, "NoOp IdentityN");
    if (only_waits)
      std::erase_if(node.inputs, [&](const std::string& input) { return inert_.contains(input); });
    const bool has_controls = !node.inputs.empty() && node.inputs.back().starts_with('^');
    if (!has_controls &&
        (only_waits || has_op(node, "ReadVariableOp ResourceGather LookupTableFindV2 LookupTableSizeV2")))
      inert_.insert("^" + node.name);
    nodes.push_back(std::move(node));
  }

  const GraphDef& graph_;
  std::unordered_set<std::string> names_;
  std::unordered_set<std::string> inert_;
};

}  // namespace

std::vector<const NodeDef*> nodes_between(const NodeIndex& index, std::span<const Endpoint> feeds,
                                          std::span<const Endpoint> fetches) {
  std::set<const NodeDef*> reached;
  std::vector<Endpoint> stack(fetches.begin(), fetches.end());
  while (!stack.empty()) {
    const Endpoint tensor = stack.back();
    stack.pop_back();
    // Waiting for a fed tensor does not run its node.
    const bool is_fed =
        contains(feeds, tensor) || (tensor.output == kControl && contains(feeds, {tensor.node, 0}));
    if (!tensor.node || is_fed || !reached.insert(tensor.node).second) continue;
    for (const std::string& input : tensor.node->inputs) stack.push_back(index.resolve(input));
  }
  return {reached.begin(), reached.end()};
}

std::vector<frontend::Excerpt::Cut> cuts_around(const NodeIndex& index, std::span<const Endpoint> feeds,
                                                std::span<const Endpoint> fetches,
                                                const std::vector<std::string>& nodes) {
  const std::vector<const NodeDef*> all = nodes_between(index, feeds, fetches);
  NodeSet after, varying;
  for (const std::string& name : nodes) after.insert(index.find(name));
  if (after.contains(nullptr)) return {};
  add_their_loops_and_branches(index, all, after);
  std::vector<Endpoint> obstacles;
  for (const NodeDef* node : after) obstacles.push_back({node, kControl});
  varying = after;
  mark_readers(index, all, {}, after);
  mark_readers(index, all, feeds, varying);
  const std::vector<const NodeDef*> upstream = nodes_between(index, feeds, obstacles);
  const NodeSet before(upstream.begin(), upstream.end());

  // What depends on no input needs no cut: either part can compute it.
  std::set<Endpoint> inputs, outputs;
  int64_t lead = 0;  // How many more nodes come after the obstacles than before them.
  for (const NodeDef* node : all) {
    if (varying.contains(node)) lead += int{after.contains(node)} - int{before.contains(node)};
    for (const std::string& name : node->inputs) {
      const Endpoint input = index.resolve(name);
      const bool is_fed = contains(feeds, input);
      if (input.output == kControl || (!is_fed && !varying.contains(input.node))) continue;
      if (!before.contains(node) && (is_fed || before.contains(input.node))) inputs.insert(input);
      if (after.contains(node) && !after.contains(input.node) && !is_fed) outputs.insert(input);
    }
  }
  const bool has_work_after = !inputs.empty();
  for (const Endpoint fetch : fetches) {
    if (!after.contains(fetch.node)) outputs.insert(fetch);
    if (before.contains(fetch.node)) inputs.insert(fetch);
  }
  std::vector<frontend::Excerpt::Cut> cuts;
  for (const bool is_after : {lead >= 0, lead < 0}) {
    if (is_after ? !has_work_after : outputs.empty()) continue;
    cuts.push_back({is_after});
    for (const Endpoint tensor : is_after ? inputs : outputs)
      cuts.back().tensors.push_back(tensor_name(tensor));
  }
  return cuts;
}

void inline_calls(GraphDef& graph, const std::vector<std::string>& tensors) {
  const NodeIndex index(graph);
  std::vector<Endpoint> fetches;
  for (const std::string& name : tensors) fetches.push_back(index.resolve(name));
  const std::vector<const NodeDef*> needed = nodes_between(index, {}, fetches);
  // There, a function's constants would have to learn which branch or loop they are in.
  if (std::ranges::any_of(needed, [](const NodeDef* node) { return has_op(*node, "Switch RefSwitch"); }))
    return;
  Inliner inliner(graph);
  for (const NodeDef& node : graph.nodes) {
    if (std::ranges::binary_search(needed, &node)) {
      inliner.add(node);
    } else {
      inliner.nodes.push_back(node);
    }
  }
  graph.nodes = std::move(inliner.nodes);
}

void inline_all_calls(GraphDef& graph) {
  std::vector<std::string> nodes;
  for (const NodeDef& node : graph.nodes) nodes.push_back(node.name);
  inline_calls(graph, nodes);
}

}  // namespace thaw::tf
