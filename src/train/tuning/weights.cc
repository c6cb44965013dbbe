// The file may say which variables are trainable. Beyond that, a tensor's use and its name are the evidence.

#include <set>

#include "frontends/tensorflow/files/training_record.h"
#include "train/tuning/tensorflow_graph.h"
#include "train/tuning/uses.h"

namespace thaw::train::tuning {
namespace {

using NodesByStorage = std::map<const std::byte*, const tf::NodeDef*>;

// Decodes only the constants that may be among those used.
NodesByStorage constant_nodes(const tf::GraphDef& graph, const std::vector<Use>& uses) {
  std::set<Shape> shapes;
  for (const Use& use : uses) shapes.insert(use.tensor.shape());
  NodesByStorage found;
  const auto search = [&](const std::vector<tf::NodeDef>& nodes) {
    for (const tf::NodeDef& node : nodes) {
      const tf::LazyTensor* value = float_constant(node);
      if (value && shapes.contains(value->shape())) found[value->get().bytes()] = &node;
    }
  };
  search(graph.nodes);
  for (const auto& [name, function] : graph.functions) search(function.nodes);
  return found;
}

bool has_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

bool is_named_as_learned(std::string_view name) {
  return !name.ends_with("mask") && !has_any(name, {"moving_mean", "moving_var"});
}

// Freezing leaves a mark on what was a variable, but optimisers wipe it off.
bool is_marked(const TensorFlowGraph& model, const StoredWeight& weight) {
  return weight.is_variable || has_any(weight.name, {"ReadVariableOp"}) ||
         model.importer.index().find(weight.name + "/read");
}

// Of a tensor that is or was a variable.
bool looks_learned(const Use& use, std::string_view name) {
  if (use.is_range || !is_named_as_learned(name)) return false;
  return use.is_plain || (use.is_indirect && !use.normalizes && !has_any(name, {"mean", "variance", "std"}));
}

}  // namespace

const tf::LazyTensor* float_constant(const tf::NodeDef& node) {
  const tf::Attribute* value =
      tf::has_op(node, "Const HostConst") ? tf::find_attribute(node, "value") : nullptr;
  if (!value || value->tensors.empty()) return nullptr;
  return is_float(value->tensors[0].type().dtype().value_or(DType::Bool)) ? value->tensors.data() : nullptr;
}

std::vector<StoredWeight> find_weights(const TensorFlowGraph& model, const ir::Graph& probe) {
  const std::vector<Use> uses = find_uses(probe);
  const NodesByStorage constants = constant_nodes(model.file.graph, uses);
  std::map<const std::byte*, tf::RestoredVariable> variables;
  for (const tf::RestoredVariable& variable : model.importer.restored_variables()) {
    if (variable.value.size() > 0) variables[variable.value.bytes()] = variable;
  }

  const tf::Trainability trainability(model.file);
  std::vector<StoredWeight> weights;
  std::vector<size_t> unmarked;  // Those that serve as weights do.
  bool file_tells = false, has_learned_variable = false, has_unmarked_kernel = false;
  for (const Use& use : uses) {
    const auto variable = variables.find(use.tensor.bytes());
    const bool is_variable = variable != variables.end();
    if (!is_variable && !constants.contains(use.tensor.bytes())) continue;
    const std::string& name = is_variable ? variable->second.node : constants.at(use.tensor.bytes())->name;
    StoredWeight& weight = weights.emplace_back(StoredWeight{name, use.tensor, is_variable});
    if (is_marked(model, weight)) {
      const std::optional<bool> told =
          is_variable ? trainability.of(name, variable->second.key) : std::nullopt;
      if (told.value_or(false) || looks_learned(use, name))
        weight.role = told.value_or(true) ? Role::Trainable : Role::Frozen;
      weight.is_plain = use.is_plain && is_named_as_learned(name);
      file_tells |= told.has_value();
      has_learned_variable |= is_variable && weight.is_plain;
    } else if ((use.is_kernel || use.is_affine) && is_named_as_learned(name) &&
               !has_any(name, {"rgb_to_", "mel_weight", "reprocess"})) {
      unmarked.push_back(weights.size() - 1);
      has_unmarked_kernel |= use.is_kernel;
    }
  }

  // Constants with no mark count only in a graph that has no variables, and a kernel among them.
  if (has_learned_variable || !has_unmarked_kernel) unmarked.clear();
  for (const size_t i : unmarked) {
    weights[i].role = Role::Trainable;
    weights[i].is_plain = true;
  }
  for (StoredWeight& weight : weights) {
    if (file_tells && !weight.is_variable && weight.role == Role::Trainable) weight.role = Role::Frozen;
  }
  return weights;
}

}  // namespace thaw::train::tuning
