#include "frontends/tflite/frontend.h"

#include <cstdio>

#include "frontends/common/declared.h"
#include "frontends/common/excerpt.h"
#include "frontends/tflite/importer.h"
#include "frontends/tflite/row_updates.h"

namespace thaw::tflite {
namespace {

using Keys = std::vector<std::pair<std::string, int>>;

// Converters write no shape for a result whose rank they cannot tell, which looks like a scalar's.
TensorSpec spec_of(const std::string& key, const TensorInfo& tensor, bool is_input) {
  return {key, tensor.name, tensor.dtype,
          is_input || !tensor.shape.empty() ? PartialShape(tensor.shape) : std::nullopt};
}

// In the subgraph's order, under their keys if they have any.
std::vector<TensorSpec> specs_of(const Subgraph& graph, const Keys& keys, bool are_inputs) {
  std::multimap<int, std::string> unused;
  for (const auto& [key, tensor] : keys) unused.emplace(tensor, key);
  std::vector<TensorSpec> specs;
  std::vector<bool> is_listed(graph.tensors.size());
  for (const int tensor : are_inputs ? graph.inputs : graph.outputs) {
    const TensorInfo& info = graph.tensors[tensor];
    if (const auto keyed = unused.extract(tensor)) {
      specs.push_back(spec_of(keyed.mapped(), info, are_inputs));
    } else if (!is_listed[tensor] && (are_inputs || keys.empty())) {
      specs.push_back(spec_of(info.name, info, are_inputs));
    }
    is_listed[tensor] = true;
  }
  for (const auto& [tensor, key] : unused) specs.push_back(spec_of(key, graph.tensors[tensor], are_inputs));
  return specs;
}

frontend::DeclaredNode declared_node(const Operator& op, const Subgraph& graph, const ModelFile& file) {
  frontend::DeclaredNode node{{name_of(op, graph), op.op}};
  for (const int index : op.inputs) {
    if (index == kOmitted) continue;
    const TensorInfo& tensor = graph.tensors[index];
    node.inputs.push_back(tensor.name);
    const Tensor& value = tensor.value;
    if (value.defined() && value.rank() > 0 &&
        (is_float(value.dtype()) || !tensor.quantization.scales.empty()))
      node.parameter_count += value.size();
  }
  for (const int index : op.outputs) node.outputs.push_back(graph.tensors[index].name);
  const auto has_effects = [&](int subgraph) { return file.subgraphs[subgraph].has_effects; };
  node.has_effects = op.op == "ASSIGN_VARIABLE" || op.op == "HASHTABLE_IMPORT" || op.op == "FlexAssert" ||
                     (op.op != "CALL_ONCE" && std::ranges::any_of(op.subgraphs, has_effects));
  node.refusal = refusal_of(op, graph);
  return node;
}

class LiteModel final : public frontend::DeclaredModel {
 public:
  LiteModel(const std::string& path, const LoadOptions& options)
      : DeclaredModel(path, options, "litert"), file_(with_row_updates(read_model(path))), importer_(file_) {
    format_ = "TensorFlow Lite";
    for (const SignatureDef& signature : file_.signatures) declare(function_of(signature));
    if (file_.signatures.empty()) declare(function_of({}));
  }

  void initialize() override { importer_.initialize(); }

  std::unique_ptr<frontend::Excerpt> excerpt(const Selection& selection,
                                             const NamedTensors& constants) override {
    importer_.lower_for_export();
    auto excerpt = DeclaredModel::excerpt(selection, constants);
    const auto has_state = [](const Subgraph& graph) {
      return std::ranges::any_of(graph.tensors, &TensorInfo::is_state);
    };
    if (std::ranges::any_of(file_.subgraphs, has_state))
      excerpt->notes.emplace_back(
          "the recurrent ops start from zero in each call, where TFLite's keep their state");
    return excerpt;
  }

 private:
  frontend::DeclaredFunction function_of(const SignatureDef& signature) {
    const Subgraph& graph = file_.subgraphs[signature.subgraph];
    frontend::DeclaredFunction function{.key = signature.key,
                                        .inputs = specs_of(graph, signature.inputs, true),
                                        .outputs = specs_of(graph, signature.outputs, false),
                                        .may_take_batches = true};
    for (const Operator& op : graph.operators) function.nodes.push_back(declared_node(op, graph, file_));
    if (signature.subgraph == 0) {
      for (const auto& [tensor, range] : file_.metadata.pixel_ranges)
        function.pixel_ranges[graph.tensors[tensor].name] = range;
      for (const auto& [tensor, labels] : file_.metadata.labels)
        function.labels[graph.tensors[tensor].name] = labels;
    }
    function.lower = [this, subgraph = signature.subgraph](const frontend::TensorValues& fed,
                                                           const std::vector<size_t>& ops,
                                                           const std::vector<std::string>& fetches) {
      return lower(subgraph, fed, ops, fetches);
    };
    return function;
  }

  Values lower(int subgraph, const frontend::TensorValues& fed, const std::vector<size_t>& ops,
               const std::vector<std::string>& fetches) {
    std::map<std::string_view, int> indices;
    for (const TensorInfo& tensor : file_.subgraphs[subgraph].tensors)
      indices.emplace(tensor.name, indices.size());
    Values values(indices.size());
    for (const auto& [name, value] : fed) values[indices.at(name)] = value;
    std::vector<int> results;
    for (const std::string& name : fetches) results.push_back(indices.at(name));
    return importer_.lower(subgraph, std::move(values), ops, results);
  }

  const ModelFile file_;
  Importer importer_;
};

}  // namespace

bool is_model(const std::string& path) {
  // To look into a pipe would take bytes from the front end that reads it.
  if (!io::stamp_of(path)) return false;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string start(8, '\0');
  return file && std::fread(start.data(), start.size(), 1, file.get()) == 1 && start.ends_with("TFL3");
}

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options) {
  if (!options.checkpoint.empty()) fail("{} holds its own weights\nleave out --checkpoint", quote(path));
  return std::make_unique<LiteModel>(path, options);
}

}  // namespace thaw::tflite
