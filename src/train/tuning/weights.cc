// A stored tensor is followed from its node to where it meets what is computed from the examples. Statistics
// give themselves away there: a mean is subtracted, and a variance has had its root taken or divides.

#include "train/tuning/weights.h"

#include <set>

namespace thaw::train::tuning {
namespace {

// A colour conversion has no more elements than this.
constexpr int64_t kLargestFixedMatrix = 9;

struct Use {
  Tensor tensor;
  bool is_met = false;     // In any way that a learned tensor might be.
  bool is_kernel = false;  // Or an embedding.
  bool is_affine = false;  // It shifts or scales what a kernel has made.
};

struct Flow {
  bool varies = false;  // With the examples.
  bool follows_kernel = false;
  std::set<std::pair<int, bool>>
      sources;  // If it does not vary: each Use that it is made of, and if negated.
};
using Flows = std::vector<Flow>;

class UseFinder {
 public:
  explicit UseFinder(const ir::Graph& graph) { follow(graph, {{.varies = true}}); }

  std::vector<Use> uses;

 private:
  Flows follow(const ir::Graph& graph, Flows flows) {
    flows.resize(graph.value_count);
    for (const auto& node : std::span(graph.nodes).subspan(graph.params.size())) {
      Flows inputs;
      for (ir::Value input : node->inputs) inputs.push_back(flows[input.id()]);
      const Flows results = node->regions.empty() ? Flows(node->types.size(), follow(*node, inputs))
                                                  : follow_regions(*node, inputs);
      std::ranges::copy(results, flows.begin() + node->first_value_id);
    }
    Flows results;
    for (ir::Value result : graph.results) results.push_back(flows[result.id()]);
    return results;
  }

  Flows follow_regions(const ir::Node& node, Flows inputs) {
    const bool is_loop = node.kind() == ir::Kind::While;
    const auto operands = node.kind() == ir::Kind::If ? 0 : std::ssize(node.operands());
    for (int i = 0; is_loop && i < operands; ++i) {
      for (const auto& [use, is_negated] : inputs[i].sources) uses[use].is_met = true;
      inputs[i] = {.varies = true, .follows_kernel = true};
    }
    Flows results(node.types.size());
    for (int region = is_loop; region < node.regions.size(); ++region) {
      Flows params(inputs.begin(), inputs.begin() + operands);
      const auto captures = inputs.begin() + (node.captures(region).data() - node.inputs.data());
      params.insert(params.end(), captures, captures + node.regions[region]->capture_count);
      for (size_t i = 0; Flow & flow : follow(*node.regions[region], params)) {
        results[i].varies |= flow.varies;
        results[i].follows_kernel |= flow.follows_kernel;
        results[i++].sources.merge(flow.sources);
      }
    }
    return results;
  }

  Flow source(const Tensor& tensor) {
    if (!is_float(tensor.dtype()) || tensor.size() == 0) return {};
    const auto [entry, is_new] = positions_.try_emplace(tensor.bytes(), static_cast<int>(uses.size()));
    if (is_new) uses.push_back({tensor});
    return {.sources = {{entry->second, false}}};
  }

  // How an input goes into the result: as it is (1), negated (-1), or as only a statistic would (0).
  static int sign_of(const ir::Node& node, int input) {
    if (const auto* op = node.op.get_if<ir::Unary>())
      return op->fn == ir::UnaryFn::Neg ? -1 : op->fn != ir::UnaryFn::Sqrt && op->fn != ir::UnaryFn::Rsqrt;
    const auto* op = node.op.get_if<ir::Binary>();
    if (!op) return std::ranges::any_of(node.types, is_float, &ir::Type::dtype);
    if (op->fn == ir::BinaryFn::Pow || (op->fn == ir::BinaryFn::Div && input == 1)) return 0;
    return op->fn == ir::BinaryFn::Sub && input == 1 ? -1 : 1;
  }

  Flow follow(const ir::Node& node, const Flows& inputs) {
    const ir::Kind kind = node.kind();
    if (kind == ir::Kind::Const) return source(node.op.get<ir::Const>().value);
    Flow result{std::ranges::any_of(inputs, &Flow::varies),
                std::ranges::any_of(inputs, &Flow::follows_kernel)};
    for (int i = 0; i < inputs.size(); ++i) {
      const int sign = sign_of(node, i);
      if (sign == 0) continue;
      for (const auto& [use, is_negated] : inputs[i].sources)
        result.sources.emplace(use, is_negated != (sign < 0));
    }
    if (!result.varies) return result;

    const auto* op = node.op.get_if<ir::Binary>();
    const bool shifts = op && (op->fn == ir::BinaryFn::Add || op->fn == ir::BinaryFn::Sub);
    const bool scales = op && op->fn == ir::BinaryFn::Mul;
    const bool is_layer =
        (kind >= ir::Kind::MatMul && kind <= ir::Kind::ConvTranspose) || kind == ir::Kind::Gather;
    for (const auto& [position, is_negated] : std::exchange(result.sources, {})) {
      if (shifts && is_negated) continue;
      Use& use = uses[position];
      use.is_met = true;
      if (is_layer && use.tensor.rank() > 1 && use.tensor.size() > kLargestFixedMatrix)
        use.is_kernel = result.follows_kernel = true;
      const bool is_vector =
          use.tensor.rank() > 0 && (use.tensor.size() > 1 || node.types[0].shape.back() == 1);
      use.is_affine |= (shifts || scales) && result.follows_kernel && is_vector;
    }
    return result;
  }

  std::map<const std::byte*, int> positions_;
};

using NodesByStorage = std::map<const std::byte*, const formats::NodeDef*>;

// Decodes only the constants that may be among those used.
NodesByStorage constant_nodes(const formats::GraphDef& graph, const std::vector<Use>& uses) {
  std::set<Shape> shapes;
  for (const Use& use : uses) shapes.insert(use.tensor.shape());
  NodesByStorage found;
  const auto search = [&](const std::vector<formats::NodeDef>& nodes) {
    for (const formats::NodeDef& node : nodes) {
      const formats::LazyTensor* value = float_constant(node);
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

}  // namespace

const formats::LazyTensor* float_constant(const formats::NodeDef& node) {
  const formats::Attribute* value =
      import::has_op(node, "Const HostConst") ? import::find_attribute(node, "value") : nullptr;
  if (!value || value->tensors.empty()) return nullptr;
  return is_float(value->tensors[0].type().dtype().value_or(DType::Bool)) ? value->tensors.data() : nullptr;
}

std::vector<StoredWeight> find_weights(const Subject& subject) {
  const std::vector<Use> uses = UseFinder(subject.probe()).uses;
  const NodesByStorage constants = constant_nodes(subject.file().graph, uses);
  std::map<const std::byte*, std::string> variables;
  for (const import::RestoredVariable& variable : subject.importer().restored_variables()) {
    if (variable.value.size() > 0) variables[variable.value.bytes()] = variable.node;
  }

  // Freezing leaves a mark on what was a variable, but optimisers wipe it off. So constants with no mark
  // count only in a graph that has no variables, and a kernel among them.
  std::vector<StoredWeight> weights;
  std::set<const std::byte*> unmarked;
  bool has_variables = false, has_unmarked_kernel = false;
  for (const Use& use : uses) {
    const std::byte* storage = use.tensor.bytes();
    const bool is_variable = variables.contains(storage);
    if (!use.is_met || (!is_variable && !constants.contains(storage))) continue;
    const std::string& name = is_variable ? variables.at(storage) : constants.at(storage)->name;
    if (name.ends_with("mask") || has_any(name, {"moving_mean", "moving_var"})) continue;
    if (!is_variable && !has_any(name, {"ReadVariableOp"}) &&
        !subject.importer().index().find(name + "/read")) {
      if (!(use.is_kernel || use.is_affine) || has_any(name, {"rgb_to_", "mel_weight", "reprocess"}))
        continue;
      unmarked.insert(storage);
      has_unmarked_kernel |= use.is_kernel;
    }
    has_variables |= is_variable;
    weights.push_back({name, use.tensor, is_variable});
  }
  if (has_variables || !has_unmarked_kernel)
    std::erase_if(weights,
                  [&](const StoredWeight& weight) { return unmarked.contains(weight.value.bytes()); });
  return weights;
}

}  // namespace thaw::train::tuning
