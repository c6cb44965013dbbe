#include "frontends/tensorflow/report.h"

#include "frontends/tensorflow/import/evident.h"
#include "frontends/tensorflow/import/foreign_models.h"
#include "frontends/tensorflow/import/library.h"
#include "frontends/tensorflow/import/registry.h"
#include "frontends/tensorflow/interface.h"

namespace thaw::tf {
namespace {

// Looking at a signature commits the user to nothing, so without a default the first will do.
std::string signature_to_show(const ModelFile& file, const std::string& key) {
  const Signature* signature = choose_signature(file, key);
  return signature ? signature->key : "";
}

// A model, and what it would take to compute some of its tensors.
struct Inspected {
  Inspected(const ModelFile& model, const std::string& signature, const std::vector<std::string>& outputs)
      : file(model),
        index(file.graph, &file.custom_ops),
        interface(file, index, signature_to_show(file, signature)),
        fetches(outputs.empty() ? interface.default_fetches() : outputs),
        inputs(interface.inputs_for(fetches)) {}

  Analysis analyse() const { return tf::analyse(file, interface.request_for(inputs, fetches)); }

  const ModelFile& file;
  NodeIndex index;
  Interface interface;
  std::vector<std::string> fetches;
  std::vector<TensorSpec> inputs;
};

std::vector<Report::OpCount> count_ops(const ModelFile& file, const Analysis& analysis) {
  std::map<std::string, int64_t> counts;
  for (const NodeDef* node : analysis.nodes) ++counts[node->op];
  std::vector<Report::OpCount> ops;
  for (const auto& [op, count] : counts)
    ops.push_back(
        {op, count, find_op(op) || file.graph.functions.contains(op) || file.custom_ops.contains(op)});
  std::ranges::stable_sort(ops, std::greater(), &Report::OpCount::count);
  return ops;
}

int64_t count_parameters(const Analysis& analysis) {
  int64_t count = analysis.variable_elements;
  for (const NodeDef* node : analysis.nodes) {
    const Attribute* value = node->op == "Const" ? find_attribute(*node, "value") : nullptr;
    if (!value || value->tensors.empty() || analysis.library->was_variable(*node)) continue;
    const LazyTensor& tensor = value->tensors[0];
    const bool is_weight =
        tensor.type().is_quantized() || is_float(tensor.type().dtype().value_or(DType::Bool));
    if (is_weight && !tensor.shape().empty() && is_static(tensor.shape()))
      count += std::min(element_count(tensor.shape()), INT64_MAX - count);
  }
  return count;
}

std::vector<Report::Blocker> find_blockers(const Inspected& subject, const Analysis& analysis) {
  std::vector<Report::Blocker> blockers;
  std::map<std::string, std::vector<std::string>> unknown_ops;
  for (const Cause& cause : analysis.causes) {
    const bool feeds_may_settle_it = cause.error && cause.error->kind() == Error::Kind::NeedsStatic;
    if (cause.kind == Cause::Kind::UnknownOp) {
      unknown_ops[cause.node->op].push_back(cause.node->name);
    } else if (!feeds_may_settle_it) {
      blockers.push_back({"", {cause.node->name}, explain({cause}, subject.fetches[0]).what()});
    }
  }
  for (const auto& [op, nodes] : unknown_ops) {
    blockers.push_back(
        {op, nodes,
         fmt::format("{} {} is not supported{}", op, describe_places(nodes), describe_foreign_model(op))});
  }
  if (const std::vector<std::string>& names = analysis.valueless_variables; !names.empty()) {
    blockers.push_back(
        {"", names,
         fmt::format("{} no value {}\n{}",
                     names.size() == 1 ? "a variable has" : fmt::format("{} variables have", names.size()),
                     describe_places(names), advice_on_valueless_variables(subject.file))});
  }
  return blockers;
}

std::vector<Report::Repair> find_repairs(const Inspected& subject) {
  std::vector<Endpoint> fetches;
  for (const std::string& name : subject.fetches) fetches.push_back(subject.interface.find_fetch(name));
  std::vector<Report::Repair> repairs;
  for (const NodeDef* node : ancestors_of(subject.index, fetches)) {
    const NodeDef* constant = frozen_variable_of(subject.index, *node);
    if (!constant) continue;
    const char* action = writes_variable(*node) ? "updates {}, which is a variable again if this node runs"
                                                : "reads the constant {} in place of a variable";
    repairs.push_back({node->name, node->op, fmt::format(fmt::runtime(action), quote(constant->name))});
  }
  return repairs;
}

}  // namespace

Report report_on(const ModelFile& file, const std::string& key, const std::vector<std::string>& outputs) {
  const Inspected subject(file, key, outputs);
  Report report{file.format,         file.path, file.tensorflow_version,
                file.graph.producer, file.tags, file.all_tag_sets};
  report.signatures = signatures_of(file);
  if (const Signature* signature = subject.interface.signature()) report.signature = signature->key;
  report.inputs = subject.inputs;
  report.node_count = std::ssize(file.graph.nodes);
  report.function_count = std::ssize(file.graph.functions);
  for (const auto& [name, function] : file.graph.functions) report.node_count += std::ssize(function.nodes);

  Analysis analysis;
  try {
    analysis = subject.analyse();
    report.blockers = find_blockers(subject, analysis);
  } catch (const Error& error) {
    report.blockers.push_back({"", {}, error.what()});
  }
  report.outputs = subject.interface.outputs_of(subject.fetches, analysis);
  report.ops = count_ops(file, analysis);
  report.parameter_count = count_parameters(analysis);
  report.repairs = find_repairs(subject);
  return report;
}

ir::GraphPtr preview_of(const ModelFile& file, const std::string& key,
                        const std::vector<std::string>& outputs) {
  const Inspected subject(file, key, outputs);
  const Analysis analysis = subject.analyse();
  if (!analysis.graph) throw explain(analysis.causes, subject.fetches[0]);
  return analysis.graph;
}

}  // namespace thaw::tf
