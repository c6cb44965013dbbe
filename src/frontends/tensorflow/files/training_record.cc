#include "frontends/tensorflow/files/training_record.h"

#include <numeric>
#include <set>

#include "frontends/tensorflow/files/object_graph.h"
#include "io/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::tf {
namespace {

// The VariableDefs of a collection, if there is one of that name.
std::optional<std::vector<std::string_view>> collected_variables(std::string_view meta_graph,
                                                                 std::string_view name) {
  for (std::string_view item : io::repeated_field(meta_graph, 4)) {
    if (const io::MapEntry entry(item); entry.key == name)
      return io::repeated_field(io::bytes_field(entry.value, 2), 1);
  }
  return {};
}

std::map<std::string, bool> trainable_nodes(std::string_view meta_graph) {
  const auto node_of = [](std::string_view variable) {
    const std::string_view tensor = io::bytes_field(variable, 1);
    return std::string(tensor.substr(0, tensor.find(':')));
  };
  const auto trainable = collected_variables(meta_graph, "trainable_variables");
  std::map<std::string, bool> nodes;
  for (std::string_view variable : collected_variables(meta_graph, "variables").value_or(Objects())) {
    // An empty collection is not stored. But if a variable claims to be trainable, this one has been lost.
    if (!trainable && io::integer_field(variable, 7) != 0) return {};
    nodes[node_of(variable)] = false;
  }
  for (std::string_view variable : trainable.value_or(Objects())) nodes[node_of(variable)] = true;
  return nodes;
}

// Keras leaves a variable's own flag alone when its layer is frozen. It records that in the lists of the
// layer and of each model around it.
std::set<int64_t> frozen_objects(const Objects& objects) {
  std::set<int64_t> frozen;
  for (int64_t id = 0; id < std::ssize(objects); ++id) {
    const std::map<std::string, int64_t> children = children_of(objects, id);
    if (!children.contains("variables") || !children.contains("trainable_variables")) continue;
    std::set<int64_t> others;
    for (const auto& item : children_of(objects, children.at("variables"))) others.insert(item.second);
    for (const auto& item : children_of(objects, children.at("trainable_variables")))
      others.erase(item.second);
    frozen.merge(others);
  }
  return frozen;
}

std::map<std::string, bool> trainable_keys(const ModelFile& model) {
  const Objects objects = read_object_graph(model.encoded.meta_graph, model.graph).objects;
  const std::set<int64_t> frozen = frozen_objects(objects);
  std::map<std::string, bool> keys;
  for (const auto& [key, id] : objects_by_key(objects, model)) {
    for (std::string_view variable : io::repeated_field(objects[id], 7))
      keys[key] = io::integer_field(variable, 3) != 0 && !frozen.contains(id);
  }
  return keys;
}

using Integers = std::vector<int64_t>;

Integers counting(size_t first, size_t count) {
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// The places in a StructuredValue that hold a tensor and not None. Nothing if it has any other value.
std::optional<Integers> places_of_tensors(std::string_view structure) {
  std::vector<std::string_view> items = {structure};
  for (const int sequence : {51, 52}) {
    for (std::string_view list : io::repeated_field(structure, sequence)) items = io::repeated_field(list, 1);
  }
  Integers places;
  for (int64_t place = 0; place < std::ssize(items); ++place) {
    if (!io::repeated_field(items[place], 33).empty()) {
      places.push_back(place);
    } else if (io::repeated_field(items[place], 1).empty()) {
      return {};
    }
  }
  return places;
}

// A gradient that cannot be linked is left out, and training refuses the node if it needs it.
class Linker {
 public:
  explicit Linker(const ModelFile& model)
      : model_(model), saved_(read_object_graph(model.encoded.meta_graph, model.graph)) {
    const std::string_view library = io::bytes_field(model.encoded.graph, 2);
    for (std::string_view entry : io::repeated_field(library, 2))
      of_function_[io::bytes_field(entry, 1)] = io::bytes_field(entry, 2);
    for (std::string_view entry : io::repeated_field(library, 3))
      of_type_[io::bytes_field(entry, 2)] = io::bytes_field(entry, 1);
    if (!of_type_.empty()) globals_ = find_captures(saved_.objects, saved_.traces, model);
  }

  // TF1's Defun may have a gradient, which takes the function's own arguments first.
  void link_call(NodeDef& node) const {
    auto found = of_function_.find(node.op);
    if (found == of_function_.end() && node.op.ends_with("PartitionedCall"))
      found = of_function_.find(callee_of(node));
    if (found == of_function_.end()) return;
    const auto function = model_.graph.functions.find(found->first);
    if (function == model_.graph.functions.end()) return;
    const Integers inputs = counting(0, function->second.inputs.size());
    Integers arguments = inputs;
    arguments.resize(inputs.size() + function->second.outputs.size(), -1);
    link(node, found->second, arguments, inputs);
  }

  // tf.custom_gradient passes its results and arguments through an IdentityN that has a type of its own.
  // Returns the nodes that the function must be given, for what the gradient captures from outside it.
  std::vector<NodeDef> link_typed(NodeDef& node, const FunctionDef& owner) const {
    const auto type = node.attributes.find("_gradient_op_type");
    if (type == node.attributes.end() || type->second.strings.empty()) return {};
    const auto found = of_type_.find(type->second.strings[0]);
    const auto trace = found == of_type_.end() ? saved_.traces.end() : saved_.traces.find(found->second);
    if (trace == saved_.traces.end()) return {};
    const std::optional<Integers> targets = places_of_tensors(io::bytes_field(trace->second, 4));
    const Integers ids = captured_objects(trace->second);
    const size_t argument_count = model_.graph.functions.at(trace->first).inputs.size();
    if (!targets || ids.size() > argument_count || (!ids.empty() && node.op != "IdentityN")) return {};

    std::vector<std::string> captures;
    std::vector<NodeDef> copies;
    for (const int64_t id : ids) {
      captures.push_back(local_tensor(id, owner));
      if (!captures.back().empty()) continue;
      const NodeDef* global = global_node(id);
      if (!global) return {};
      captures.back() = node.name + "/captured/" + std::to_string(captures.size());
      NodeDef& copy = copies.emplace_back(NodeDef{captures.back(), global->op, {}, global->attributes});
      // A variable with no shared name is known by its node's.
      std::vector<std::string>& shared = copy.attributes["shared_name"].strings;
      if (shared.empty() || shared[0].empty()) shared = {global->name};
    }
    const auto controls =
        std::ranges::find_if(node.inputs, [](const std::string& input) { return input.starts_with('^'); });
    Integers arguments = counting(controls - node.inputs.begin(), ids.size());
    arguments.insert(arguments.begin(), argument_count - ids.size(), -1);
    node.inputs.insert(controls, captures.begin(), captures.end());
    link(node, trace->first, arguments, *targets);
    return copies;
  }

 private:
  static void link(NodeDef& node, std::string_view function, Integers arguments, Integers targets) {
    node.attributes[std::string(kGradientFunction)].functions = {{std::string(function)}};
    node.attributes[std::string(kGradientArguments)].integers = std::move(arguments);
    node.attributes[std::string(kGradientTargets)].integers = std::move(targets);
  }

  // The tensor of the function that the object stands for, or else nothing.
  std::string local_tensor(int64_t id, const FunctionDef& function) const {
    if (id < 0 || id >= std::ssize(saved_.objects)) return "";
    const std::string_view captured = io::bytes_field(saved_.objects[id], 12),
                           tensor = io::bytes_field(captured, 1);
    const std::string_view name = tensor.substr(0, tensor.find(':'));
    const bool exists = std::ranges::count(function.nodes, name, &NodeDef::name) > 0 ||
                        std::ranges::count(function.inputs, name, &ArgDef::name) > 0;
    return io::bytes_field(captured, 2) == function.name && exists ? std::string(tensor) : "";
  }

  // The variable or constant of the main graph that the object stands for, or else null.
  const NodeDef* global_node(int64_t id) const {
    if (!globals_.contains(id)) return nullptr;
    const std::string& tensor = globals_.at(id);
    const auto node =
        std::ranges::find(model_.graph.nodes, tensor.substr(0, tensor.find(':')), &NodeDef::name);
    return node != model_.graph.nodes.end() && node->inputs.empty() ? &*node : nullptr;
  }

  const ModelFile& model_;
  ObjectGraph saved_;
  Captures globals_;
  std::map<std::string_view, std::string_view> of_function_;  // The names of gradients, as is the next.
  std::map<std::string_view, std::string_view> of_type_;
};

}  // namespace

Trainability::Trainability(const ModelFile& model)
    : by_node_(trainable_nodes(model.encoded.meta_graph)), by_key_(trainable_keys(model)) {}

std::optional<bool> Trainability::of(const std::string& node, const std::string& key) const {
  if (by_key_.contains(key)) return by_key_.at(key);
  return by_node_.contains(node) ? std::optional(by_node_.at(node)) : std::nullopt;
}

ModelFile link_custom_gradients(ModelFile model) {
  const Linker linker(model);
  for (NodeDef& node : model.graph.nodes) linker.link_call(node);
  for (auto& [name, function] : model.graph.functions) {
    std::vector<NodeDef> added;
    for (NodeDef& node : function.nodes) {
      linker.link_call(node);
      std::ranges::move(linker.link_typed(node, function), std::back_inserter(added));
    }
    function.nodes.insert(function.nodes.end(), added.begin(), added.end());
  }
  return model;
}

}  // namespace thaw::tf
