// A stored tensor is followed from its node to where it meets what is computed from the examples. Statistics
// give themselves away there: a variance has had its root taken, and a mean is subtracted next to that.

#include "train/tuning/uses.h"

#include <map>
#include <set>
#include <utility>

#include "base/convert.h"
#include "ir/custom_gradient.h"

namespace thaw::train::tuning {
namespace {

// A colour conversion has no more elements than this.
constexpr int64_t kLargestFixedMatrix = 9;

// What has become of a tensor on its way. A later form outlasts an earlier one.
enum class Form : uint8_t { Plain, Indirect, Root };

struct Source {
  int use;
  Form form = Form::Plain;
  bool is_negated = false;

  auto operator<=>(const Source&) const = default;
};

struct Flow {
  bool varies = false;  // With the examples.
  bool follows_kernel = false;
  std::set<Source> sources;  // If it does not vary, what it is made of.
  std::set<int> centres;     // If it does, the uses that have just been subtracted from it.
};
using Flows = std::vector<Flow>;

bool is_binary(const ir::Node& node, ir::BinaryFn fn) {
  return node.kind() == ir::Kind::Binary && node.op.get<ir::Binary>().fn == fn;
}

Form form_of_input(const ir::Node& node, int input) {
  if (const auto* op = node.op.get_if<ir::Unary>())
    return op->fn == ir::UnaryFn::Sqrt || op->fn == ir::UnaryFn::Rsqrt ? Form::Root : Form::Plain;
  if (is_binary(node, ir::BinaryFn::Pow)) {
    const Tensor* exponent = node.inputs[1].constant();
    const bool is_root = exponent && exponent->size() == 1 && std::abs(to_doubles(*exponent)[0]) == 0.5;
    return input == 0 && is_root ? Form::Root : Form::Indirect;
  }
  return is_binary(node, ir::BinaryFn::Div) && input == 1 ? Form::Indirect : Form::Plain;
}

bool negates_input(const ir::Node& node, int input) {
  const auto* op = node.op.get_if<ir::Unary>();
  return op ? op->fn == ir::UnaryFn::Neg : is_binary(node, ir::BinaryFn::Sub) && input == 1;
}

class UseFinder {
 public:
  explicit UseFinder(const ir::Graph& graph) { follow(graph, Flows(graph.params.size(), {.varies = true})); }

  std::vector<Use> uses;

 private:
  Flows follow(const ir::Graph& graph, Flows flows) {
    flows.resize(graph.value_count);
    for (const auto& node : std::span(graph.nodes).subspan(graph.params.size())) {
      Flows inputs;
      for (ir::Value input : node->inputs) inputs.push_back(flows[input.id()]);
      const Flows results = custom_gradient_of(*node) ? follow_custom_gradient(*node, inputs)
                            : node->regions.empty()   ? Flows(node->types.size(), follow(*node, inputs))
                                                      : follow_regions(*node, inputs);
      std::ranges::copy(results, flows.begin() + node->first_value_id);
    }
    Flows results;
    for (ir::Value result : graph.results) results.push_back(flows[result.id()]);
    return results;
  }

  Flows follow_custom_gradient(const ir::Node& node, Flows inputs) {
    const std::string_view op = node.origin ? std::string_view(node.origin->op) : "";
    if (op.starts_with("FakeQuant") || op.starts_with("QuantizeAndDequantize")) {
      // The result and the tensor that is quantised come first.
      for (const Flow& bound : std::span(inputs).subspan(2)) {
        for (const Source& source : bound.sources) uses[source.use].is_range = true;
      }
    }
    inputs.resize(node.types.size());
    return inputs;
  }

  Flows follow_regions(const ir::Node& node, Flows inputs) {
    const bool is_loop = node.kind() == ir::Kind::While;
    const auto operands = node.kind() == ir::Kind::If ? 0 : std::ssize(node.operands());
    for (int i = 0; is_loop && i < operands; ++i) {
      for (const Source& source : inputs[i].sources) note(source.use, source.form);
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
    return {.sources = {{entry->second}}};
  }

  Flow follow(const ir::Node& node, const Flows& inputs) {
    if (node.kind() == ir::Kind::Const) return source(node.op.get<ir::Const>().value);
    Flow result{std::ranges::any_of(inputs, &Flow::varies),
                std::ranges::any_of(inputs, &Flow::follows_kernel)};
    if (std::ranges::none_of(node.types, is_float, &ir::Type::dtype)) return result;
    const bool keeps_centres = is_binary(node, ir::BinaryFn::Mul) || is_binary(node, ir::BinaryFn::Div) ||
                               node.kind() == ir::Kind::Cast;
    for (int i = 0; i < inputs.size(); ++i) {
      for (const auto& [use, form, is_negated] : inputs[i].sources)
        result.sources.insert(
            {use, std::max(form, form_of_input(node, i)), is_negated != negates_input(node, i)});
      if (keeps_centres) result.centres.insert(inputs[i].centres.begin(), inputs[i].centres.end());
    }
    if (result.varies) meet(node, std::exchange(result.sources, {}), result);
    return result;
  }

  void meet(const ir::Node& node, const std::set<Source>& sources, Flow& result) {
    const bool shifts = is_binary(node, ir::BinaryFn::Add) || is_binary(node, ir::BinaryFn::Sub);
    const bool is_layer = node.family() == ir::Family::Product || node.kind() == ir::Kind::Gather;
    bool is_normalized = false;
    for (const auto& [position, form, is_negated] : sources) {
      Use& use = uses[position];
      // A deviation that is stored as it is can be told from a learned width only on the examples themselves.
      const bool is_deviation =
          form == Form::Root || (form == Form::Indirect && !result.follows_kernel &&
                                 is_binary(node, ir::BinaryFn::Div) && !result.centres.empty());
      is_normalized |= is_deviation;
      use.normalizes |= is_deviation;
      const bool is_centre = shifts && is_negated;
      if (is_centre) result.centres.insert(position);
      note(position, is_centre ? Form::Indirect : form);
      if (is_centre || form != Form::Plain) continue;

      if (is_layer && use.tensor.rank() > 1 && use.tensor.size() > kLargestFixedMatrix)
        use.is_kernel = result.follows_kernel = true;
      const bool is_vector =
          use.tensor.rank() > 0 && (use.tensor.size() > 1 || node.types[0].shape.back() == 1);
      use.is_affine |= (shifts || is_binary(node, ir::BinaryFn::Mul)) && result.follows_kernel && is_vector;
    }
    if (!is_normalized) return;
    for (const int centre : std::exchange(result.centres, {})) uses[centre].normalizes = true;
  }

  void note(int use, Form form) {
    uses[use].is_plain |= form == Form::Plain;
    uses[use].is_indirect |= form == Form::Indirect;
  }

  std::map<const std::byte*, int> positions_;
};

}  // namespace

std::vector<Use> find_uses(const ir::Graph& graph) { return UseFinder(graph).uses; }

}  // namespace thaw::train::tuning
