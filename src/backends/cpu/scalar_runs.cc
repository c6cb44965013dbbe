#include "backends/cpu/scalar_runs.h"

#include <cmath>

namespace thaw::cpu {
namespace {

using ir::BinaryFn;

std::optional<float> number_in(ir::Value x) {
  const Tensor* constant = x.constant();
  if (!constant || constant->size() != 1 || std::isnan(constant->item<float>())) return {};
  return constant->item<float>();
}

class Builder {
 public:
  explicit Builder(ir::Value x) : run_{.x = x} {}

  // `x` is the operand that the run has computed so far.
  bool absorb(const ir::Node& node, ir::Value x) {
    if (node.types[0].dtype != DType::F32 || !fits(node, x)) return false;
    run_.nodes.push_back(&node);
    return true;
  }

  ScalarRun finish() && {
    run_.kernel = scalar_ops_kernel(divides_, last_);
    return std::move(run_);
  }

 private:
  enum Stage : uint8_t { kFactor, kTerm, kBounds, kLastFactor, kOther, kDone };

  bool fits(const ir::Node& node, ir::Value x) {
    ScalarOps& ops = run_.ops;
    if (const auto* unary = node.op.get_if<ir::Unary>()) return unary->fn == ir::UnaryFn::Neg && negate();
    const auto* binary = node.op.get_if<ir::Binary>();
    if (!binary) return false;
    const bool on_left = node.inputs[0] == x;
    const ir::Value other = node.inputs[on_left ? 1 : 0];
    const std::optional<float> number = number_in(other);
    if (!number) {
      if (run_.nodes.empty() || !is_one_of(binary->fn, BinaryFn::Add, BinaryFn::Mul) || !reach(kOther))
        return false;
      run_.other = other;
      last_ = binary->fn;
      return true;
    }
    switch (binary->fn) {
      case BinaryFn::Mul:
        return set(kFactor, ops.factor, ops.factor * *number) || set(kLastFactor, ops.last, *number);
      case BinaryFn::Div:
        if (!on_left || !set(kLastFactor, ops.last, *number)) return false;
        return divides_ = true;
      case BinaryFn::Add: return set(kTerm, ops.term, *number);
      case BinaryFn::Sub:
        return on_left ? set(kTerm, ops.term, -*number) : negate() && set(kTerm, ops.term, *number);
      case BinaryFn::Max: return *number <= ops.high && bound(ops.low, std::max(ops.low, *number));
      case BinaryFn::Min: return bound(ops.high, std::min(ops.high, *number));
      default: return false;
    }
  }

  bool reach(Stage stage) {
    if (next_ > stage) return false;
    next_ = static_cast<Stage>(stage + 1);
    return true;
  }

  bool set(Stage stage, float& field, float value) {
    if (!reach(stage)) return false;
    field = value;
    return true;
  }

  // A sign is exact, so it leaves room for a factor.
  bool negate() {
    if (next_ <= kTerm) run_.ops.factor = -run_.ops.factor;
    return next_ <= kTerm;
  }

  bool bound(float& field, float value) {
    if (!set(kBounds, field, value)) return false;
    next_ = kBounds;
    return true;
  }

  ScalarRun run_;
  Stage next_ = kFactor;
  bool divides_ = false;
  std::optional<BinaryFn> last_;
};

const ir::Node* sole_reader(std::span<const ir::Node* const> chain, ir::Value x) {
  const ir::Node* reader = nullptr;
  int64_t uses = 0;
  for (const ir::Node* node : chain) {
    const int64_t count = std::ranges::count(node->inputs, x);
    if (count > 0) reader = node;
    uses += count;
  }
  return uses == 1 ? reader : nullptr;
}

}  // namespace

std::vector<ScalarRun> find_scalar_runs(std::span<const ir::Node* const> chain) {
  std::vector<ScalarRun> runs;
  const auto is_free = [&](const ir::Node* node) {
    return node && std::ranges::none_of(
                       runs, [&](const ScalarRun& run) { return std::ranges::count(run.nodes, node) > 0; });
  };
  for (const ir::Node* first : chain) {
    if (!is_one_of(first->kind(), ir::Kind::Unary, ir::Kind::Binary) || first->types[0].dtype != DType::F32)
      continue;
    ir::Value x = number_in(first->inputs[0]) ? first->inputs.back() : first->inputs[0];
    Builder builder(x);
    for (const ir::Node* node = first; is_free(node) && builder.absorb(*node, x);
         node = sole_reader(chain, x))
      x = node->result();
    if (ScalarRun run = std::move(builder).finish(); run.nodes.size() > 1) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace thaw::cpu
