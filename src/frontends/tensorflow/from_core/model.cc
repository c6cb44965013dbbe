#include "frontends/tensorflow/from_core/model.h"

#include "base/text.h"
#include "frontends/tensorflow/from_core/translator.h"
#include "frontends/tensorflow/interface.h"

namespace thaw::tf {
namespace {

using from_core::Wire;

constexpr int kTensorFlow2 = 175;  // The graph version of its first release.

std::string key_of(const std::string& name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

std::string lines_of(const std::vector<std::string>& labels) {
  std::string lines;
  for (const std::string& label : labels) lines += printable(label) + "\n";
  return lines;
}

}  // namespace

SavedModel saved_model_of(const CoreModel& model) {
  ModelFile file;
  file.graph.producer = kTensorFlow2;
  from_core::Translator body(file.graph, file.graph.nodes);
  const ir::Graph& graph = *model.graph;

  // The signature's nodes have the first choice of names.
  Signature signature{"serving_default", "tensorflow/serving/predict"};
  const auto declare = [&](std::vector<TensorInfo>& tensors, const std::string& name, ir::Value value) {
    const std::string node = body.claim_name(key_of(name));
    tensors.push_back({key_of(name), node + ":0", stored_type(value.dtype()), value.shape()});
    return node;
  };
  std::vector<std::string> input_nodes, output_nodes;
  for (size_t i = 0; i < model.inputs.size(); ++i)
    input_nodes.push_back(declare(signature.inputs, model.inputs[i].name, graph.params[i]));
  for (size_t i = 0; i < model.outputs.size(); ++i)
    output_nodes.push_back(declare(signature.outputs, model.outputs[i].name, graph.results[i]));

  std::vector<NodeDef>& nodes = file.graph.nodes;
  const auto record_labels = [&](const std::vector<std::string>& labels, NodeDef& node) {
    const std::string record = body.claim_name(std::string(kLabelsNode));
    nodes.push_back(constant(record, stored_type(DType::String), Tensor::scalar(lines_of(labels))));
    node.inputs.push_back("^" + record);
  };
  std::vector<Wire> arguments;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const TensorInfo& info = signature.inputs[i];
    nodes.push_back({input_nodes[i],
                     "Placeholder",
                     {},
                     {{"dtype", of_type(info.type)}, {"shape", {.shapes = {info.shape}}}}});
    arguments.push_back({input_nodes[i], graph.params[i].dtype()});
    const auto& [name, pixels, columns] = model.inputs[i];
    if (pixels.empty() && columns.empty()) continue;
    arguments.back().tensor =
        body.claim_name(pixels.empty() ? std::string(kColumnsNode) : std::string(kPixelRangeNode) + pixels);
    NodeDef record{arguments.back().tensor, "Identity", {input_nodes[i]}, {{"T", of_type(info.type)}}};
    if (pixels.empty()) record_labels(columns, record);
    nodes.push_back(std::move(record));
  }

  Bundle variables;
  std::set<std::string> frozen;
  for (const CoreModel::Variable& variable : model.variables) {
    const std::string name = body.claim_name(variable.name), read = body.claim_name(name + "/read");
    const TfType type = stored_type(variable.value.dtype());
    variables[name] = {type, variable.value};
    if (!variable.is_trainable) frozen.insert(name);
    nodes.push_back({name,
                     "VarHandleOp",
                     {},
                     {{"dtype", of_type(type)},
                      {"shape", {.shapes = {variable.value.shape()}}},
                      {"shared_name", {.strings = {name}}}}});
    nodes.push_back({read, "ReadVariableOp", {name}, {{"dtype", of_type(type)}}});
    arguments.push_back({read, variable.value.dtype()});
  }

  const std::vector<Wire> results = body.translate(graph, arguments);
  std::string labels;
  for (size_t i = 0; i < results.size(); ++i) {
    NodeDef output = body.result(output_nodes[i], results[i]);
    if (!model.outputs[i].labels.empty()) {
      labels = lines_of(model.outputs[i].labels);
      record_labels(model.outputs[i].labels, output);
    }
    nodes.push_back(std::move(output));
  }
  file.signatures.push_back(std::move(signature));
  SavedModel saved = make_saved_model(std::move(file), std::move(variables), frozen);
  if (!labels.empty()) saved.files["assets.extra/labels.txt"] = io::Bytes(labels);  // For other programs.
  return saved;
}

}  // namespace thaw::tf
