#include "backends/cpu/epilogue.h"

#include <cmath>

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/step.h"
#include "passes/regrouping.h"

namespace thaw::cpu {
namespace {

using ir::BinaryFn;
using passes::is_small_bias;

bool is_scalar_constant(ir::Value value) { return value.constant() && value.constant()->size() == 1; }

// One finite number for each channel, or nothing if the value is not that.
std::vector<float> per_channel(ir::Value value, int64_t channels) {
  const Tensor* tensor = value.constant();
  if (!tensor || (tensor->size() != 1 && (tensor->size() != channels || tensor->dim(-1) != channels)))
    return {};
  const std::span numbers = tensor->values<float>();
  if (!std::ranges::all_of(numbers, [](float x) { return std::isfinite(x); })) return {};
  return numbers.size() == 1 ? std::vector(channels, numbers[0])
                             : std::vector(numbers.begin(), numbers.end());
}

bool is_within(double number, double limit) {
  return number == 0 || (std::abs(number) <= limit && std::abs(number) >= 1 / limit);
}

class Matcher {
 public:
  Matcher(const Uses& uses, ir::Value value, Abilities abilities)
      : uses_(uses), channels_(value.dim(-1)), can_(abilities), match_{.output = value} {
    const auto readers = [&](ir::Value x) { return std::span(uses.readers(x)); };
    can_.regroups = can_.regroups && !passes::feeds_steps(value, readers);
  }

  EpilogueMatch run() && {
    for (const ir::Node* node = uses_.sole_reader(match_.output); node && absorb(*node);
         node = uses_.sole_reader(match_.output)) {
      match_.nodes.push_back(node);
      match_.output = node->result();
    }
    if (can_.activation) absorb_activation();
    return std::move(match_);
  }

 private:
  bool is_clamped() const { return match_.epilogue.low > -kInfinity || match_.epilogue.high < kInfinity; }

  bool is_bare() const { return match_.epilogue.bias.empty() && !match_.bias && !match_.residual; }

  bool absorb(const ir::Node& node) {
    if (!suits_kernels(node) || match_.gate) return false;
    if (node.kind() == ir::Kind::Select) return gate(node);
    if (node.kind() == ir::Kind::Reshape) {
      const ir::Node* next = uses_.sole_reader(node.result());
      return (node.types[0].rank() > 0 && node.result().dim(-1) == channels_) ||
             (can_.dense_output && next && can_gate(*next, node.result()));
    }
    const auto* binary = node.op.get_if<ir::Binary>();
    if (!binary || node.types[0] != match_.output.type()) return false;

    const bool on_left = node.inputs[0] == match_.output;
    const ir::Value other = node.inputs[on_left ? 1 : 0];
    std::vector<float> numbers = per_channel(other, channels_);
    if (binary->fn == BinaryFn::Max || binary->fn == BinaryFn::Min) {
      return is_scalar_constant(other) && !numbers.empty() && clamp(binary->fn, numbers[0]);
    }
    if (is_clamped()) return false;
    if (numbers.empty()) {
      if (binary->fn == BinaryFn::Add && add_computed_bias(other)) return true;
      if (binary->fn != BinaryFn::Add || match_.residual || other.type() != node.types[0]) return false;
      match_.residual = other;
      return true;
    }
    if (on_left && binary->fn == BinaryFn::Sub)
      std::ranges::transform(numbers, numbers.begin(), std::negate());
    if (binary->fn == BinaryFn::Add || (on_left && binary->fn == BinaryFn::Sub)) return shift(numbers);
    return (binary->fn == BinaryFn::Mul || (on_left && binary->fn == BinaryFn::Div)) &&
           scale(binary->fn, numbers);
  }

  bool clamp(BinaryFn fn, float bound) {
    for (float* limit : {&match_.epilogue.low, &match_.epilogue.high}) {
      *limit = fn == BinaryFn::Max ? std::max(*limit, bound) : std::min(*limit, bound);
    }
    return true;
  }

  bool add_computed_bias(ir::Value bias) {
    if (!can_.computed_operands || !is_bare() || bias.rank() == 0 || bias.dim(-1) != channels_ ||
        element_count(bias.shape()) != channels_) {
      return false;
    }
    match_.bias = bias;
    return match_.epilogue.has_computed_bias = true;
  }

  bool can_gate(const ir::Node& node, ir::Value x) const {
    return can_.computed_operands && gate_of(node) && node.inputs[1] == x && node.types[0] == x.type() &&
           uses_.count(node.inputs[0]) == 1 && uses_.is_free(*node.inputs[0].node);
  }

  bool gate(const ir::Node& select) {
    if (!can_gate(select, match_.output)) return false;
    match_.gate = gate_of(select);
    match_.nodes.push_back(select.inputs[0].node);
    return match_.epilogue.has_gate = true;
  }

  bool shift(const std::vector<float>& terms) {
    if (!(can_.regroups || is_bare()) || !std::ranges::all_of(terms, is_small_bias)) return false;
    std::vector<float>& bias = match_.epilogue.bias;
    bias.resize(channels_);
    std::ranges::transform(bias, terms, bias.begin(), std::plus());
    return true;
  }

  bool scale(BinaryFn fn, const std::vector<float>& numbers) {
    if (!can_.regroups || match_.residual) return false;
    std::vector<float> scale = match_.epilogue.scale, bias = match_.epilogue.bias;
    scale.resize(channels_, 1);
    for (int64_t c = 0; c < channels_; ++c) {
      const double factor = fn == BinaryFn::Div ? 1.0 / numbers[c] : numbers[c], merged = scale[c] * factor;
      // Neither the new factor nor the product that it skips may leave the range of floats.
      if (merged != numbers[c] && !(is_within(merged, 1e37) && is_within(scale[c], 1e9))) return false;
      if (!bias.empty() && !is_small_bias(bias[c] * factor)) return false;
      scale[c] = static_cast<float>(merged);
      if (!bias.empty()) bias[c] = static_cast<float>(bias[c] * factor);
    }
    match_.epilogue.scale = std::move(scale);
    match_.epilogue.bias = std::move(bias);
    return true;
  }

  // The longest run of nodes that is a function of the output alone, such as x * sigmoid(x).
  void absorb_activation() {
    const ir::Value x = match_.output;
    std::vector<const ir::Node*> nodes;
    size_t closed = 0;
    const auto is_inside = [&](ir::Value value) {
      return value == x || std::ranges::count(nodes, value.node) > 0;
    };
    int open_uses = uses_.count(x);
    for (const ir::Node* next = uses_.next_reader(nodes, x); next && nodes.size() < PointwiseChain::kMaxNodes;
         next = uses_.next_reader(nodes, x)) {
      const bool fits = uses_.is_free(*next) && PointwiseChain::supports(*next) &&
                        next->types[0].shape == x.shape() &&
                        std::ranges::all_of(
                            next->inputs, [&](ir::Value v) { return is_inside(v) || is_scalar_constant(v); });
      if (!fits) break;
      open_uses -= static_cast<int>(std::ranges::count_if(next->inputs, is_inside));
      nodes.push_back(next);
      if (open_uses == 0 && next->types[0].dtype == DType::F32) closed = nodes.size();
      open_uses += uses_.count(next->result());
    }
    if (closed == 0) return;
    nodes.resize(closed);
    PointwiseChain chain(nodes);
    if (chain.inputs().size() != 1) return;
    match_.epilogue.activation = std::move(chain);
    match_.output = nodes.back()->result();
    match_.nodes.insert(match_.nodes.end(), nodes.begin(), nodes.end());
  }

  const Uses& uses_;
  int64_t channels_;
  Abilities can_;
  EpilogueMatch match_;
};

}  // namespace

EpilogueMatch match_epilogue(const Uses& uses, ir::Value value, Abilities abilities) {
  return Matcher(uses, value, abilities).run();
}

}  // namespace thaw::cpu
