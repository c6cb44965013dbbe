// A variable becomes a constant, and wherever its handle or reference went, its value now goes.

#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tensorflow/import/importer.h"
#include "frontends/tensorflow/import/library.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "reference/interpreter.h"

namespace thaw::tf {
namespace {

constexpr TfType kInt32{3}, kString{7}, kBool{10};
constexpr const char* kVariables = "Variable VariableV2 VarHandleOp";
constexpr const char* kTables =
    "HashTable HashTableV2 MutableHashTable MutableHashTableV2 MutableHashTableOfTensors "
    "MutableHashTableOfTensorsV2 MutableDenseHashTable MutableDenseHashTableV2";
constexpr const char* kTableInitializer = "init_all_tables";

// The types of the values that have taken the place of handles: for some tensors, or by position.
using Replaced = std::map<Endpoint, TfType>;
using ReplacedAt = std::map<int, TfType>;

TfType type_attribute(const NodeDef& node, std::string_view key) {
  const Attribute* attribute = find_attribute(node, key);
  if (!attribute || attribute->types.empty()) fail("{} lacks the attribute {}", quote(node.name), quote(key));
  return {attribute->types[0].code % 100};
}

// The control inputs stay.
void become(NodeDef& node, std::string op, std::vector<std::string> inputs, Attributes attributes) {
  for (std::string& input : node.inputs) {
    if (input.starts_with('^')) inputs.push_back(std::move(input));
  }
  node = {node.name, std::move(op), std::move(inputs), std::move(attributes)};
}

class HandleRemover {
 public:
  explicit HandleRemover(GraphDef& graph) : graph_(graph) {}

  // The updates that were removed.
  const std::vector<std::string>& updates() const { return updates_; }

  // `replaced` grows by the tensors that the values reach. Returns the nodes as they must then be.
  std::vector<NodeDef> rewrite(const NodeIndex& index, std::span<const NodeDef> nodes, Replaced& replaced,
                               bool is_function) {
    std::vector<NodeDef> result;
    // A loop's back edge, or a node out of order, takes another round.
    for (size_t before = SIZE_MAX; std::exchange(before, replaced.size()) != replaced.size();) {
      result.clear();
      for (const NodeDef& node : nodes) {
        ReplacedAt given;
        for (int i = 0; i < node.inputs.size(); ++i) {
          if (const auto found = replaced.find(index.resolve(node.inputs[i])); found != replaced.end())
            given[i] = found->second;
        }
        NodeDef copy = node;
        for (const auto& [output, type] : given.empty() ? given : adapt(copy, given, result, is_function))
          replaced[{&node, output}] = type;
        result.push_back(std::move(copy));
      }
    }
    return result;
  }

 private:
  // Returns which of the node's outputs are then values in place of handles. May add nodes that it needs.
  ReplacedAt adapt(NodeDef& node, const ReplacedAt& given, std::vector<NodeDef>& added, bool is_function) {
    const TfType type = given.begin()->second;
    if (has_op(node, "RefIdentity RefSwitch RefEnter RefExit RefMerge RefNextIteration")) node.op.erase(0, 3);
    if (has_op(node, "Identity Switch Enter Exit Merge NextIteration") &&
        (given.contains(0) || node.op == "Merge")) {
      node.attributes["T"] = of_type(type);
      return node.op == "Switch" ? ReplacedAt{{0, type}, {1, type}} : ReplacedAt{{0, type}};
    }
    if (node.op == "IdentityN") return retype(node, "T", given);
    if (has_op(node, "While StatelessWhile")) {
      specialize(node, "cond", given);
      return retype(node, "T", specialize(node, "body", given));
    }
    if (has_op(node, "PartitionedCall StatefulPartitionedCall"))
      return retype(node, "Tout", specialize(node, "f", retype(node, "Tin", given)));
    if (has_op(node, "If StatelessIf Case StatelessCase")) {
      ReplacedAt arguments, results;
      for (const auto& [position, argument_type] : given) {
        if (position > 0) arguments[position - 1] = argument_type;
      }
      for (const char* key : {"then_branch", "else_branch", "branches"})
        results.merge(specialize(node, key, arguments));
      retype(node, "Tin", arguments);
      return retype(node, "Tout", results);
    }
    if (given.contains(0)) adapt_access(node, type, added, is_function);
    return {};
  }

  void adapt_access(NodeDef& node, TfType type, std::vector<NodeDef>& added, bool is_function) {
    const std::vector<std::string> in = node.inputs;
    const Attributes typed = {{"T", of_type(type)}};
    if (has_op(node, "ReadVariableOp DisableCopyOnRead")) return become(node, "Identity", {in[0]}, typed);
    if (has_op(node, "IsVariableInitialized VarIsInitializedOp"))
      return become(node, "Const", {}, constant("", kBool, Tensor::scalar(true)).attributes);
    if (node.op == "VariableShape") {
      node.op = "Shape";
      node.attributes["T"] = of_type(type);
    } else if (has_op(node, "ResourceGather ResourceGatherNd")) {
      Attributes attributes = {{"Tparams", of_type(type)}, {"Tindices", node.attributes["Tindices"]}};
      if (node.op == "ResourceGatherNd") return become(node, "GatherNd", {in.at(0), in.at(1)}, attributes);
      const std::vector<int64_t>& batch_dims = node.attributes["batch_dims"].integers;
      const auto axis = static_cast<int32_t>(batch_dims.empty() ? 0 : batch_dims[0]);
      if (axis < 0)
        unsupported("{} counts its batch axes from the end, which cannot be frozen", quote(node.name));
      attributes.insert({{"Taxis", of_type(kInt32)}, {"batch_dims", {.integers = {axis}}}});
      // The control edge puts the constant in the same loop or branch.
      NodeDef& position =
          added.emplace_back(constant(node.name + "/frozen_axis", kInt32, Tensor::scalar(axis)));
      if (!is_function) position.inputs = {"^" + in.at(1).substr(0, in[1].rfind(':'))};
      become(node, "GatherV2", {in[0], in.at(1), position.name + (is_function ? ":output:0" : "")},
             attributes);
    } else if (has_op(node, "Assign AssignVariableOp AssignAddVariableOp AssignSubVariableOp")) {
      note_update(node);
      become(node, "Identity", {in.at(1)}, typed);
    } else if (has_op(node, "AssignAdd AssignSub")) {
      note_update(node);
      become(node, node.op.substr(std::size("Assign") - 1), {in[0], in.at(1)}, typed);
    } else if (writes_variable(node) || node.op.starts_with("Resource") ||
               graph_.functions.contains(node.op)) {
      unsupported(
          "{} (at {}) needs a variable, which a frozen graph lacks\nfreeze outputs that do not depend on it, "
          "with --outputs",
          node.op, quote(node.name));
    }
  }

  void note_update(const NodeDef& node) {
    if (std::ranges::count(updates_, node.name) == 0) updates_.push_back(node.name);
  }

  static ReplacedAt retype(NodeDef& node, const char* key, const ReplacedAt& types) {
    for (const auto& [position, type] : types) {
      node.attributes[key].types.at(position) = type;
      const auto shapes = node.attributes.find("output_shapes");
      if (key != std::string_view("Tin") && shapes != node.attributes.end() &&
          position < shapes->second.shapes.size())
        shapes->second.shapes[position].reset();
    }
    return types;
  }

  // Points the attribute at copies of its functions that take values. Returns which results those are.
  ReplacedAt specialize(NodeDef& node, const char* key, const ReplacedAt& arguments) {
    ReplacedAt results;
    const auto attribute = node.attributes.find(key);
    if (attribute == node.attributes.end()) return results;
    for (FunctionName& function : attribute->second.functions) {
      const std::string original = function.name;
      std::string signature = original;
      for (const auto& [position, type] : arguments) signature += fmt::format(" {}:{}", position, type.code);
      if (!copies_.contains(signature)) {
        if (++depth_ > kMaxNesting) unsupported("functions call each other more than {} deep", kMaxNesting);
        Copy copy = copy_function(original, arguments);
        copies_[signature] = std::move(copy);
        --depth_;
      }
      function.name = copies_[signature].name;
      results.insert(copies_[signature].results.begin(), copies_[signature].results.end());
    }
    return results;
  }

  struct Copy {
    std::string name;
    ReplacedAt results;
  };

  Copy copy_function(const std::string& name, const ReplacedAt& given) {
    if (!graph_.functions.contains(name))
      fail("the graph calls the function {}, which it lacks", quote(name));
    const FunctionDef& original = graph_.functions.at(name);
    FunctionDef function = original;
    std::vector<NodeDef> arguments;
    for (const ArgDef& argument : original.inputs) arguments.push_back({argument.name, "_Arg"});
    const NodeIndex index(graph_, original.nodes, arguments);
    Replaced replaced;
    for (const auto& [position, type] : given)
      replaced[{&arguments.at(position), 0}] = function.inputs[position].type = type;
    function.nodes = rewrite(index, original.nodes, replaced, true);

    Copy copy;
    for (int i = 0; i < function.outputs.size(); ++i) {
      const auto found = replaced.find(index.resolve(function.returns[function.outputs[i].name]));
      if (found != replaced.end()) copy.results[i] = function.outputs[i].type = found->second;
    }
    // A function refers to an output by its name, which has changed with the op.
    std::set<std::string> renamed;
    for (const NodeDef& node : function.nodes) {
      if (has_op(node, "Identity Const")) renamed.insert(node.name);
    }
    const auto update = [&](std::string& tensor) {
      const size_t colon = tensor.find(':');
      if (colon != std::string::npos && renamed.contains(tensor.substr(0, colon)))
        tensor.replace(colon, tensor.size(), ":output:0");
    };
    for (NodeDef& node : function.nodes) std::ranges::for_each(node.inputs, update);
    for (auto& [output, tensor] : function.returns) update(tensor);

    for (function.name += "_frozen"; graph_.functions.contains(function.name);) function.name += '_';
    copy.name = function.name;
    graph_.functions[copy.name] = std::move(function);
    return copy;
  }

  GraphDef& graph_;
  std::map<std::string, Copy> copies_;
  std::vector<std::string> updates_;
  int depth_ = 0;
};

// An op that Thaw lacks tells of its further outputs only by their use.
bool is_only_output(const GraphDef& graph, const NodeIndex& index, Endpoint tensor) {
  const auto is_sibling = [&](const std::string& name) {
    const Endpoint input = index.resolve(name);
    return input.node == tensor.node && input.output > 0;
  };
  return tensor.output == 0 && index.output_count(*tensor.node) == 1 &&
         std::ranges::none_of(
             graph.nodes, [&](const NodeDef& node) { return std::ranges::any_of(node.inputs, is_sibling); });
}

// Makes each input a placeholder, and returns the tensors to feed.
std::vector<std::string> add_placeholders(GraphDef& graph, const std::vector<Input>& inputs) {
  std::vector<std::string> tensors;
  for (const Input& input : inputs) {
    const NodeIndex index(graph);
    const Endpoint fed = index.resolve(input.tensor);
    NodeDef placeholder{fed.node->name,
                        "Placeholder",
                        {},
                        {{"dtype", of_type(input.type)}, {"shape", {.shapes = {input.shape}}}}};
    if (is_only_output(graph, index, fed)) {
      graph.nodes[fed.node - graph.nodes.data()] = placeholder;
    } else {
      for (placeholder.name += fmt::format("_{}", fed.output); index.find(placeholder.name);)
        placeholder.name += '_';
      for (NodeDef& node : graph.nodes) {
        std::ranges::replace_if(
            node.inputs, [&](const std::string& name) { return index.resolve(name) == fed; },
            placeholder.name);
      }
      graph.nodes.push_back(placeholder);
    }
    tensors.push_back(placeholder.name + ":0");
  }
  return tensors;
}

// An anonymous table that loading fills becomes an ordinary one, which lasts from one run to the next.
void name_loaded_tables(const ModelFile& file, std::vector<NodeDef>& nodes) {
  constexpr std::string_view kPrefix = "Anonymous";
  const NodeIndex index(file.graph);
  std::vector<Endpoint> targets;
  for (const std::string& name : file.init_ops) targets.push_back(index.resolve(name));
  if (file.saver) targets.push_back(index.resolve(file.saver->restore_op));
  std::erase_if(targets, [](Endpoint target) { return !target.node; });
  for (NodeDef& node : nodes) {
    if (!node.op.starts_with(kPrefix) || node.op.find("HashTable") == std::string::npos) continue;
    const auto makes_it = [&](const NodeDef* loaded) {
      return node.inlined_from ? node.name.starts_with(loaded->name + "/") : node.name == loaded->name;
    };
    if (std::ranges::any_of(nodes_between(index, {}, targets), makes_it))
      node.op = node.op.substr(kPrefix.size()) + "V2";
  }
}

// What each variable holds once the model is loaded, and each table's keys and values.
std::vector<Tensor> read_state(ModelFile file, const std::vector<NodeDef>& nodes) {
  std::vector<std::string> tensors;
  for (const NodeDef& node : nodes) {
    if (!has_op(node, kVariables) && !has_op(node, kTables)) continue;
    const char* op = has_op(node, kTables)      ? "LookupTableExportV2"
                     : node.op == "VarHandleOp" ? "ReadVariableOp"
                                                : "Identity";
    // One that was made inside a function finds its contents by its shared name.
    if (std::ranges::count(file.graph.nodes, node.name, &NodeDef::name) == 0)
      file.graph.nodes.push_back(node);
    const NodeDef& reader = file.graph.nodes.emplace_back(NodeDef{node.name + " (frozen)", op, {node.name}});
    tensors.push_back(reader.name);
    if (has_op(node, kTables)) tensors.push_back(reader.name + ":1");
  }
  if (tensors.empty()) return {};
  Importer importer(file, reference::folding());
  importer.load();
  Request request;
  for (const std::string& name : tensors) request.fetches.push_back(importer.index().resolve(name));
  return reference::run(*importer.import(request).graph, {});
}

// Returns the node that fills the table.
std::string add_table_contents(std::vector<NodeDef>& nodes, const NodeDef& table, const Tensor& keys,
                               const Tensor& values) {
  const TfType key_type = type_attribute(table, "key_dtype"),
               value_type = type_attribute(table, "value_dtype");
  const std::string name = table.name + "/frozen";
  nodes.push_back(constant(name + "_keys", key_type, keys));
  nodes.push_back(constant(name + "_values", value_type, values));
  nodes.push_back({name,
                   table.op.ends_with("V2") ? "LookupTableImportV2" : "LookupTableImport",
                   {table.name, name + "_keys", name + "_values"},
                   {{"Tin", of_type(key_type)}, {"Tout", of_type(value_type)}}});
  return name;
}

// Whether anything is updated when every flag, such as is_training, is off.
bool updates_in_inference(const ModelFile& file, const std::vector<Input>& inputs,
                          const std::vector<std::string>& outputs) {
  const NodeIndex index(file.graph);
  Request request;
  for (const Input& input : inputs) {
    Feed& feed = request.feeds.emplace_back(Feed{index.resolve(input.tensor)});
    if (input.type.dtype() && input.shape)
      feed.type = {input.type.dtype().value_or(DType::F32), *input.shape};
    if (input.type.code == kBool.code && input.shape.value_or(Shape()).empty())
      feed.constant = Tensor::scalar(false);
  }
  for (const std::string& name : outputs) request.fetches.push_back(index.resolve(name));
  const Analysis analysis = analyse(file, request);
  return std::ranges::any_of(analysis.nodes, [](const NodeDef* node) { return writes_variable(*node); });
}

}  // namespace

Attribute of_type(TfType type) { return {.types = {type}}; }

NodeDef constant(std::string name, TfType type, const Tensor& value) {
  const LazyTensor stored(type, value.shape(), [value] { return value; });
  return {std::move(name), "Const", {}, {{"dtype", of_type(type)}, {"value", {.tensors = {stored}}}}};
}

void keep_needed_functions(GraphDef& graph) {
  decltype(graph.functions) needed;
  for (std::vector<const std::vector<NodeDef>*> bodies = {&graph.nodes}; !bodies.empty();) {
    const std::vector<NodeDef>& nodes = *bodies.back();
    bodies.pop_back();
    const auto keep = [&](const std::string& name) {
      if (auto function = graph.functions.extract(name))
        bodies.push_back(&needed.insert(std::move(function)).position->second.nodes);
    };
    for (const NodeDef& node : nodes) {
      if (&nodes != &graph.nodes && (has_op(node, kVariables) || has_op(node, kTables)))
        unsupported("{} is made inside a function, and cannot be frozen", quote(node.name));
      keep(node.op);
      for (const auto& [key, attribute] : node.attributes) {
        for (const FunctionName& function : attribute.functions) {
          if (!key.starts_with('_')) keep(function.name);
        }
      }
    }
  }
  graph.functions = std::move(needed);
}

void keep_needed_nodes(GraphDef& graph, const std::vector<std::string>& tensors) {
  const NodeIndex index(graph);
  std::vector<Endpoint> fetches;
  for (const std::string& name : tensors) fetches.push_back(index.resolve(name));
  std::vector<NodeDef> needed;
  for (const NodeDef* node : nodes_between(index, {}, fetches)) needed.push_back(*node);
  graph.nodes = std::move(needed);
}

Frozen freeze(const ModelFile& file, const std::vector<Input>& inputs,
              const std::vector<std::string>& outputs) {
  Frozen frozen{file.graph};
  GraphDef& graph = frozen.graph;
  frozen.inputs = add_placeholders(graph, inputs);
  inline_calls(graph, outputs);
  std::vector<std::string> kept = outputs;
  kept.insert(kept.end(), frozen.inputs.begin(), frozen.inputs.end());
  keep_needed_nodes(graph, kept);
  name_loaded_tables(file, graph.nodes);

  const std::vector<Tensor> state = read_state(file, graph.nodes);
  auto value = state.begin();
  std::vector<NodeDef> added;
  NodeDef initializer{kTableInitializer, "NoOp"};
  const NodeIndex index(graph);
  Replaced replaced;
  for (const NodeDef& node : graph.nodes) {
    if (const NodeDef* former = frozen_variable_of(index, node))
      replaced[{former, 0}] = type_attribute(*former, "dtype");
  }
  for (NodeDef& node : graph.nodes) {
    const auto asset = std::ranges::find(file.assets, node.name + ":0", &Asset::tensor);
    const auto make_constant = [&](TfType type, const Tensor& tensor) {
      node.op = "Const";
      node.attributes = constant("", type, tensor).attributes;
    };
    if (has_op(node, kVariables)) {
      make_constant(replaced[{&node, 0}] = type_attribute(node, "dtype"), *value++);
      ++frozen.variable_count;
    } else if (has_op(node, kTables)) {
      initializer.inputs.push_back("^" + add_table_contents(added, node, value[0], value[1]));
      value += 2;
    } else if (asset != file.assets.end()) {
      make_constant(kString, Tensor::scalar(asset->path));
      frozen.notes.push_back(fmt::format(
          "the graph still reads the file {}, for which Thaw needs --allow-path", quote(asset->path)));
    }
  }
  HandleRemover remover(graph);
  graph.nodes = remover.rewrite(index, graph.nodes, replaced, false);
  graph.nodes.insert(graph.nodes.end(), added.begin(), added.end());
  if (!initializer.inputs.empty()) {
    graph.nodes.push_back(std::move(initializer));
    frozen.notes.push_back(fmt::format("in TensorFlow, run the node {} once to fill the lookup tables",
                                       quote(kTableInitializer)));
  }
  keep_needed_functions(graph);

  if (remover.updates().empty()) return frozen;
  const std::string places = describe_places(remover.updates());
  if (updates_in_inference(file, inputs, outputs)) {
    unsupported(
        "the model changes its variables as it runs {}, and a frozen graph has none\n"
        "freeze outputs that do not depend on that, with --outputs",
        places);
  }
  frozen.notes.push_back(fmt::format("the updates that only training makes are left out {}", places));
  return frozen;
}

}  // namespace thaw::tf
