// A TF2 model that was saved without signatures still holds its traced functions, but its graph never calls
// them. This adds the calls.

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/files/graph_reader.h"
#include "frontends/tensorflow/files/object_graph.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "io/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::tf {
namespace {

// A StructuredValue, in the order of tf.nest.flatten.
struct Flattened {
  std::vector<TensorInfo> tensors;
  bool has_true_flag = false;
};

void flatten(std::string_view value, const std::string& dictionary_key, Flattened& result, int depth = 0) {
  if (depth > kMaxNesting) fail("a function's arguments are nested more than {} deep", kMaxNesting);
  for (io::Fields field(value); field.next();) {
    std::vector<std::pair<std::string, std::string_view>> items;
    switch (field.number()) {
      case 14: result.has_true_flag |= field.integer() != 0; break;
      case 33:
        result.tensors.push_back({
            .key = dictionary_key.empty() ? std::string(io::bytes_field(field.bytes(), 1)) : dictionary_key,
            .shape = parse_shape(io::bytes_field(field.bytes(), 2)),
        });
        break;
      case 51:
      case 52:
        for (std::string_view item : io::repeated_field(field.bytes(), 1)) items.emplace_back("", item);
        break;
      case 53:
      case 54:
        for (std::string_view item : io::repeated_field(field.bytes(), field.number() == 53 ? 1 : 2)) {
          items.emplace_back(io::MapEntry(item).key, io::MapEntry(item).value);
        }
        if (field.number() == 53) std::ranges::sort(items);
        break;
    }
    for (const auto& [key, item] : items) flatten(item, key, result, depth + 1);
  }
}

Flattened flattened_field(std::string_view trace, int number) {
  Flattened result;
  flatten(io::bytes_field(trace, number), "", result);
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
  std::vector<std::string_view> names = io::repeated_field(io::bytes_field(object, 6), 1);
  for (std::string_view bare : io::repeated_field(object, 8)) names.push_back(io::bytes_field(bare, 1));
  std::erase_if(names, [&](std::string_view name) { return !traces.contains(name); });
  std::ranges::stable_partition(names, [&](std::string_view name) {
    return !flattened_field(traces.find(name)->second, 3).has_true_flag;
  });
  return names;
}

}  // namespace

void offer_concrete_functions(std::string_view meta_graph, ModelFile& model) {
  const auto [objects, traces] = read_object_graph(meta_graph, model.graph);
  if (objects.empty()) return;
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

}  // namespace thaw::tf
