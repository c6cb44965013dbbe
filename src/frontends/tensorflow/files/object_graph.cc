#include "frontends/tensorflow/files/object_graph.h"

#include <deque>

#include "base/error.h"
#include "io/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::tf {
namespace {

constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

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

}  // namespace

ObjectGraph read_object_graph(std::string_view meta_graph, const GraphDef& graph) {
  const std::string_view message = io::bytes_field(meta_graph, 7);
  ObjectGraph read{io::repeated_field(message, 1)};
  for (std::string_view item : io::repeated_field(message, 2)) {
    const io::MapEntry entry(item);
    if (graph.functions.contains(entry.key)) read.traces[entry.key] = entry.value;
  }
  return read;
}

std::map<std::string, int64_t> children_of(const Objects& objects, int64_t id) {
  if (id < 0 || id >= std::ssize(objects)) fail("the object graph has no node {}", id);
  std::map<std::string, int64_t> children;
  for (std::string_view child : io::repeated_field(objects[id], 1)) {
    children[std::string(io::bytes_field(child, 2))] = io::integer_field(child, 1);
  }
  return children;
}

std::vector<int64_t> captured_objects(std::string_view trace) {
  std::vector<int64_t> ids;
  for (io::Fields field(trace); field.next();) {
    if (field.number() == 2) field.append_to(ids);
  }
  return ids;
}

std::string callee_of(const NodeDef& node) {
  const auto f = node.attributes.find("f");
  return f == node.attributes.end() || f->second.functions.empty() ? "" : f->second.functions[0].name;
}

// Walks the model's object graph and the checkpoint's in step.
std::map<std::string, int64_t> objects_by_key(const Objects& objects, const ModelFile& model) {
  std::map<std::string, int64_t> owners;
  if (objects.empty() || !model.checkpoint || !model.checkpoint->find(kObjectGraphKey)) return owners;
  const std::string stored_graph = model.checkpoint->read(kObjectGraphKey).item<std::string>();
  const Objects stored = io::repeated_field(stored_graph, 1);

  std::map<int64_t, int64_t> stored_id = {{0, 0}};
  for (std::deque<int64_t> pending = {0}; !pending.empty(); pending.pop_front()) {
    const int64_t id = pending.front();
    const auto stored_children = children_of(stored, stored_id[id]);
    for (std::string_view attribute : io::repeated_field(stored[stored_id[id]], 2))
      owners[std::string(io::bytes_field(attribute, 3))] = id;
    for (const auto& [name, child] : children_of(objects, id)) {
      if (stored_children.contains(name) && stored_id.emplace(child, stored_children.at(name)).second) {
        pending.push_back(child);
      }
    }
  }
  return owners;
}

Captures find_captures(const Objects& objects, const Traces& traces, const ModelFile& model) {
  Captures captures;
  for (int64_t id = 0; id < std::ssize(objects); ++id) {
    for (std::string_view constant : io::repeated_field(objects[id], 9))
      captures[id] = io::bytes_field(constant, 1);
    for (std::string_view asset : io::repeated_field(objects[id], 5)) {
      const size_t index = io::integer_field(asset, 1);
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
  const std::map<std::string, std::string> handles = handles_by_key(model);
  for (const auto& [key, id] : objects_by_key(objects, model)) {
    if (handles.contains(key)) captures[id] = handles.at(key);
  }
  return captures;
}

}  // namespace thaw::tf
