// A TF2 model that was saved without signatures still holds its traced functions, but its graph never calls
// them. This adds the calls. The work is in finding the tensor that stands for each captured object.

#include <deque>

#include "base/error.h"
#include "base/limits.h"
#include "formats/attribute_lists.h"
#include "formats/graph_reader.h"
#include "formats/tensor_proto.h"
#include "formats/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::formats {
namespace {

constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

using Objects = std::vector<std::string_view>;
using Traces = std::map<std::string, std::string_view, std::less<>>;  // SavedConcreteFunction, by name.
using Captures = std::map<int64_t, std::string>;                      // Tensors of the graph, by object.

std::map<std::string, int64_t> children_of(const Objects& objects, int64_t id) {
  if (id < 0 || id >= std::ssize(objects)) fail("the object graph has no node {}", id);
  std::map<std::string, int64_t> children;
  for (std::string_view child : repeated_field(objects[id], 1)) {
    children[std::string(bytes_field(child, 2))] = integer_field(child, 1);
  }
  return children;
}

std::vector<int64_t> captured_objects(std::string_view trace) {
  std::vector<int64_t> ids;
  for (Fields field(trace); field.next();) {
    if (field.number() == 2) field.append_to(ids);
  }
  return ids;
}

std::string callee_of(const NodeDef& node) {
  const auto f = node.attributes.find("f");
  return f == node.attributes.end() || f->second.functions.empty() ? "" : f->second.functions[0].name;
}

std::vector<std::string> data_inputs(const NodeDef& node) {
  std::vector<std::string> inputs = node.inputs;
  std::erase_if(inputs, [](const std::string& input) { return input.starts_with('^'); });
  return inputs;
}

// Variables' names are not unique, so the restore function is the authority on which handle has which key.
std::map<std::string, std::string> handles_by_key(const ModelFile& model) {
  std::map<std::string, std::string> handles;
  if (!model.saver) return handles;
  const auto call = std::ranges::find(model.graph.nodes, model.saver->restore_op, &NodeDef::name);
  if (call == model.graph.nodes.end() || !model.graph.functions.contains(callee_of(*call))) return handles;
  const FunctionDef& restore = model.graph.functions.at(callee_of(*call));

  std::map<std::string, std::string> arguments;
  for (size_t i = 0; i < std::min(restore.inputs.size(), call->inputs.size()); ++i) {
    arguments[restore.inputs[i].name] = call->inputs[i];
  }
  std::map<std::string, const NodeDef*> nodes;
  for (const NodeDef& node : restore.nodes) nodes[node.name] = &node;
  const auto producer = [&](const NodeDef* node, size_t input, std::string_view op) -> const NodeDef* {
    if (!node || input >= node->inputs.size()) return nullptr;
    const auto found = nodes.find(node->inputs[input].substr(0, node->inputs[input].find(':')));
    return found != nodes.end() && found->second->op == op ? found->second : nullptr;
  };

  for (const NodeDef& assign : restore.nodes) {
    if (assign.op != "AssignVariableOp") continue;
    const NodeDef* identity = producer(&assign, 1, "Identity");
    const NodeDef* names = producer(producer(identity, 0, "RestoreV2"), 1, "Const");
    if (!names || !names->attributes.contains("value") || !arguments.contains(assign.inputs[0])) continue;
    const std::string& restored = identity->inputs[0];
    const int64_t index = std::strtoll(restored.c_str() + restored.rfind(':') + 1, nullptr, 10);
    for (const LazyTensor& keys : names->attributes.at("value").tensors) {
      if (index < 0 || index >= keys.get().size()) continue;
      handles[keys.get().data<std::string>()[index]] = arguments[assign.inputs[0]];
    }
  }
  return handles;
}

// Walks the model's object graph and the checkpoint's in step.
void capture_variables(const Objects& objects, const ModelFile& model, Captures& captures) {
  if (!model.checkpoint || !model.checkpoint->find(kObjectGraphKey)) return;
  const std::string stored_graph = model.checkpoint->read(kObjectGraphKey).item<std::string>();
  const Objects stored = repeated_field(stored_graph, 1);
  const std::map<std::string, std::string> handles = handles_by_key(model);

  std::map<int64_t, int64_t> stored_id = {{0, 0}};
  for (std::deque<int64_t> pending = {0}; !pending.empty(); pending.pop_front()) {
    const int64_t id = pending.front();
    const auto stored_children = children_of(stored, stored_id[id]);
    for (std::string_view attribute : repeated_field(stored[stored_id[id]], 2)) {
      const auto handle = handles.find(std::string(bytes_field(attribute, 3)));
      if (handle != handles.end()) captures[id] = handle->second;
    }
    for (const auto& [name, child] : children_of(objects, id)) {
      if (stored_children.contains(name) && stored_id.emplace(child, stored_children.at(name)).second) {
        pending.push_back(child);
      }
    }
  }
}

Captures find_captures(const Objects& objects, const Traces& traces, const ModelFile& model) {
  Captures captures;
  for (int64_t id = 0; id < std::ssize(objects); ++id) {
    for (std::string_view constant : repeated_field(objects[id], 9)) captures[id] = bytes_field(constant, 1);
    for (std::string_view asset : repeated_field(objects[id], 5)) {
      const size_t index = integer_field(asset, 1);
      if (index < model.assets.size()) captures[id] = model.assets[index].tensor;
    }
  }
  // A table shows itself as an argument of the call that initialises it.
  for (const NodeDef& node : model.graph.nodes) {
    const auto trace = traces.find(callee_of(node));
    if (trace == traces.end()) continue;
    const std::vector<int64_t> ids = captured_objects(trace->second);
    const std::vector<std::string> inputs = data_inputs(node);
    if (ids.size() > inputs.size()) continue;
    for (size_t i = 0; i < ids.size(); ++i) captures.emplace(ids[i], inputs[inputs.size() - ids.size() + i]);
  }
  capture_variables(objects, model, captures);
  return captures;
}

// A StructuredValue, in the order of tf.nest.flatten.
struct Flattened {
  std::vector<TensorInfo> tensors;
  bool has_true_flag = false;
};

void flatten(std::string_view value, const std::string& dictionary_key, Flattened& result, int depth = 0) {
  if (depth > kMaxNesting) fail("a function's arguments are nested more than {} deep", kMaxNesting);
  for (Fields field(value); field.next();) {
    std::vector<std::pair<std::string, std::string_view>> items;
    switch (field.number()) {
      case 14: result.has_true_flag |= field.integer() != 0; break;
      case 33:
        result.tensors.push_back({
            .key = dictionary_key.empty() ? std::string(bytes_field(field.bytes(), 1)) : dictionary_key,
            .shape = parse_shape(bytes_field(field.bytes(), 2)),
        });
        break;
      case 51:
      case 52:
        for (std::string_view item : repeated_field(field.bytes(), 1)) items.emplace_back("", item);
        break;
      case 53:
      case 54:
        for (std::string_view item : repeated_field(field.bytes(), field.number() == 53 ? 1 : 2)) {
          items.emplace_back(MapEntry(item).key, MapEntry(item).value);
        }
        if (field.number() == 53) std::ranges::sort(items);
        break;
    }
    for (const auto& [key, item] : items) flatten(item, key, result, depth + 1);
  }
}

Flattened flattened_field(std::string_view trace, int number) {
  Flattened result;
  flatten(bytes_field(trace, number), "", result);
  return result;
}

// Sparse and ragged values make the counts differ; then only the function's own description is left.
std::vector<TensorInfo> describe(std::span<const ArgDef> arguments, std::vector<TensorInfo> tensors,
                                 bool are_outputs) {
  if (tensors.size() != arguments.size()) tensors.assign(arguments.size(), {});
  std::map<std::string, int> uses;
  for (const TensorInfo& tensor : tensors) ++uses[tensor.key];
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].type = arguments[i].type;
    // "unknown" is what TensorFlow calls a result that has no name.
    if (tensors[i].key.empty() || tensors[i].key == "unknown" || uses[tensors[i].key] > 1) {
      tensors[i].key = are_outputs ? fmt::format("output_{}", i) : arguments[i].name;
    }
  }
  return tensors;
}

// False if something that the function captures cannot be found.
bool add_call(const std::string& key, const FunctionDef& function, std::string_view trace,
              const Captures& captures, ModelFile& model) {
  const std::vector<int64_t> ids = captured_objects(trace);
  if (ids.size() > function.inputs.size() || function.outputs.empty()) return false;
  if (!std::ranges::all_of(ids, [&](int64_t id) { return captures.contains(id); })) return false;

  const auto own_inputs = std::span(function.inputs).first(function.inputs.size() - ids.size());
  Signature signature{.key = key,
                      .inputs = describe(own_inputs, flattened_field(trace, 3).tensors, false),
                      .outputs = describe(function.outputs, flattened_field(trace, 4).tensors, true)};
  NodeDef call{.name = "traced/" + key, .op = "StatefulPartitionedCall"};
  for (size_t i = 0; i < own_inputs.size(); ++i) {
    TensorInfo& input = signature.inputs[i];
    NodeDef placeholder{.name = call.name + "/" + own_inputs[i].name, .op = "Placeholder"};
    placeholder.attributes["dtype"].types = {input.type};
    placeholder.attributes["shape"].shapes = {input.shape};
    input.tensor = placeholder.name + ":0";
    call.inputs.push_back(placeholder.name);
    model.graph.nodes.push_back(std::move(placeholder));
  }
  for (int64_t id : ids) call.inputs.push_back(captures.at(id));
  call.attributes["f"].functions = {{function.name}};
  for (const char* key : {"Tin", "Tout"}) mark_as_list(call.attributes, key);
  std::vector<TfType>& input_types = call.attributes["Tin"].types;
  for (const ArgDef& input : function.inputs) input_types.push_back(input.type);
  for (size_t i = 0; i < function.outputs.size(); ++i) {
    call.attributes["Tout"].types.push_back(function.outputs[i].type);
    signature.outputs[i].tensor = fmt::format("{}:{}", call.name, i);
  }
  model.graph.nodes.push_back(std::move(call));

  std::ranges::sort(signature.inputs, {}, &TensorInfo::key);
  std::ranges::sort(signature.outputs, {}, &TensorInfo::key);
  model.signatures.push_back(std::move(signature));
  return true;
}

// Traces with an argument such as training=True come last, so that the default is the one for inference.
std::vector<std::string_view> trace_names(std::string_view object, const Traces& traces) {
  std::vector<std::string_view> names = repeated_field(bytes_field(object, 6), 1);
  for (std::string_view bare : repeated_field(object, 8)) names.push_back(bytes_field(bare, 1));
  std::erase_if(names, [&](std::string_view name) { return !traces.contains(name); });
  std::ranges::stable_partition(names, [&](std::string_view name) {
    return !flattened_field(traces.find(name)->second, 3).has_true_flag;
  });
  return names;
}

}  // namespace

void offer_concrete_functions(std::string_view meta_graph, ModelFile& model) {
  const std::string_view object_graph = bytes_field(meta_graph, 7);
  const Objects objects = repeated_field(object_graph, 1);
  if (objects.empty()) return;
  Traces traces;
  for (std::string_view item : repeated_field(object_graph, 2)) {
    const MapEntry entry(item);
    if (model.graph.functions.contains(entry.key)) traces[entry.key] = entry.value;
  }
  const Captures captures = find_captures(objects, traces, model);

  for (const auto& [attribute, id] : children_of(objects, 0)) {
    if (attribute.starts_with('_') && attribute != "__call__") continue;
    if (id < 0 || id >= std::ssize(objects)) continue;
    int count = 0;
    for (std::string_view name : trace_names(objects[id], traces)) {
      const std::string key = count == 0 ? attribute : fmt::format("{}.{}", attribute, count);
      count +=
          add_call(key, model.graph.functions.find(name)->second, traces.find(name)->second, captures, model);
    }
  }
  std::ranges::stable_partition(
      model.signatures, [](const Signature& signature) { return signature.key.starts_with("__call__"); });
}

}  // namespace thaw::formats
