// Applies the rewrites until only the ops that ONNX has are left.

#include "base/convert.h"
#include "base/error.h"
#include "export/rewrite/rewrites.h"
#include "ir/composites.h"
#include "reference/interpreter.h"

namespace thaw::onnx {
namespace {

using namespace ir;

// Each pass spells ops in simpler ones, so a few are enough.
constexpr int kMaxPasses = 32;

// Returns whether the rule applied anywhere.
bool apply_rule(GraphPtr& graph, FunctionRef<Values(const Node&, const Values&)> rule) {
  bool has_changed = false;
  graph = rebuild(*graph, [&](const Node& old, const Values& inputs) -> std::optional<Values> {
    Values results;
    try {
      results = rule(old, inputs);
    } catch (const Error& error) {
      throw old.origin ? error.at_node(old.origin->name, old.origin->op, "") : Error(error);
    }
    if (results.empty()) return {};
    has_changed = true;
    return results;
  });
  return has_changed;
}

// Reading a list that was made from a tensor needs no list.
Values read_tensor_for_list(const Node& old, const Values& in) {
  if (in.empty() || in[0].node->kind() != Kind::ListFrom) return {};
  const Value rows = in[0].node->inputs[0];
  if (old.kind() == Kind::ListGet) return {gather(rows, in[1])};
  if (old.kind() == Kind::ListStack) return {rows};
  if (old.kind() == Kind::ListLength) return {size_of(rows, 0)};
  return {};
}

// Keras 3 writes GELU as x / 2 * erfc(-x * c). The costly spelling of erfc keeps the digits of its tail,
// which an activation has no use for.
Values recognize_gelu(const Node& old, const Values& in) {
  const auto* op = old.op.get_if<Binary>();
  if (!op || op->fn != BinaryFn::Mul) return {};
  for (const int i : {0, 1}) {
    const Value argument = operand_of(in[i], UnaryFn::Erfc);
    if (!argument) continue;
    for (const auto& [negated, factor] : operands_of(argument, BinaryFn::Mul)) {
      const Value x = operand_of(negated, UnaryFn::Neg);
      for (const auto& [same, half] : operands_of(in[1 - i], BinaryFn::Mul)) {
        if (same == x && number_in(half) == 0.5) return {in[1 - i] * (unary(UnaryFn::Erf, x * factor) + 1)};
      }
    }
  }
  return {};
}

Values spell_random(const Random& op, Value shape) {
  using enum Random::Distribution;
  const auto draw = [&](Random::Distribution distribution, DType dtype) {
    return apply(Random{distribution, dtype, op.generator}, {shape});
  };
  if (op.distribution == Bits) {
    constexpr double kWord = 0x1p16;
    Value bits = zeros(DType::I64, shape);
    for (size_t bytes = 0; bytes < size_of(op.dtype); bytes += 2)
      bits = bits * kWord + cast(draw(Uniform, DType::F32) * kWord, DType::I64);
    return {cast(bits, op.dtype)};
  }
  if (op.distribution == TruncatedNormal) {
    return while_loop(
        {draw(Normal, op.dtype)}, [](const Values& z) { return reduce_all(ReduceFn::Max, abs(z[0]) > 2); },
        [&](const Values& z) { return Values{select(abs(z[0]) > 2, draw(Normal, op.dtype), z[0])}; });
  }
  if (size_of(op.dtype) >= 4) return {};
  // Rounding to nearest could give 1.
  const double steps = op.dtype == DType::F16 ? 0x1p10 : 0x1p7;
  const Value wide = draw(op.distribution, DType::F32);
  return {cast(op.distribution == Uniform ? floor(wide * steps) / steps : wide, op.dtype)};
}

Values spell(const Node& old, const Values& in, int opset) {
  if (in.empty() && old.kind() != Kind::Host) return {};
  if (std::ranges::any_of(in, is_complex, &Value::dtype) ||
      std::ranges::any_of(old.types, is_complex, &Type::dtype))
    return spell_complex(old, in);
  const Kind kind = old.kind();
  if (kind == Kind::Host) {
    const Values results = spell_structure(old, in);
    return results.empty() ? spell_host_op(old, in) : results;
  }
  if (kind == Kind::Random) return spell_random(old.op.get<Random>(), in[0]);
  if (kind == Kind::Composite) {
    if (is_composite(old, CompositeFn::Quantize) || is_composite(old, CompositeFn::Dequantize)) return {};
    const bool is_known =
        is_composite(old, CompositeFn::Softmax) || is_composite(old, CompositeFn::LogSoftmax);
    if (!is_known) return replay(*old.regions[0], in);
  }
  Values results = read_tensor_for_list(old, in);
  if (results.empty()) results = spell_arithmetic(old, in);
  if (results.empty()) results = spell_indexing(old, in, opset);
  if (results.empty()) results = widen_dtype(old, in);
  if (results.empty()) results = spell_windows(old, in);
  return results;
}

}  // namespace

void for_each_node(const Graph& graph, FunctionRef<void(const Node&)> visit) {
  for (const auto& node : graph.nodes) {
    visit(*node);
    for (const GraphPtr& region : node->regions) for_each_node(*region, visit);
  }
}

GraphPtr rebuild(const Graph& graph, Rule rule) {
  std::vector<Type> params;
  for (const Value param : graph.params) params.push_back(param.type());
  return trace(params, reference::folding(),
               [&](const Values& values) { return replay(graph, values, rule); });
}

GraphPtr rewrite(const Graph& graph, int opset, std::vector<std::string>& notes) {
  GraphPtr result = without_state(graph);
  apply_rule(result, [](const Node& old, const Values& inputs) {
    Values results = read_tensor_for_list(old, inputs);
    if (results.empty()) results = keep_nans_apart(old, inputs);
    if (results.empty()) results = recover_dilation(old, inputs);
    return results.empty() ? recognize_gelu(old, inputs) : results;
  });
  apply_rule(result, &recognize_recurrence);
  result = with_preconditions(*result);
  for (int pass = 0;
       apply_rule(result, [&](const Node& old, const Values& in) { return spell(old, in, opset); }); ++pass) {
    if (pass == kMaxPasses) throw std::logic_error("the rewrites for ONNX do not settle");
  }
  for_each_node(*result, [&](const Node& node) {
    if (node.kind() == Kind::Random && notes.empty())
      notes.emplace_back(
          "the model draws random numbers: they keep their distribution, but not TensorFlow's sequence");
  });
  return result;
}

std::vector<Tensor> Operator::operator()(std::span<const Tensor>) const {
  unsupported("only ONNX has {}", name);
}

Values emit_operator(const Operator& op, const Values& operands, std::vector<Type> results) {
  const auto infer = [results = std::move(results)](std::span<const Type>) { return results; };
  return emit(Host{op.name, infer, op}, operands);
}

std::vector<std::pair<Value, Value>> operands_of(Value result, BinaryFn fn) {
  const auto* op = result.node->op.get_if<Binary>();
  if (!op || op->fn != fn) return {};
  const Value a = result.node->inputs[0], b = result.node->inputs[1];
  if (fn == BinaryFn::Sub || fn == BinaryFn::Div) return {{a, b}};
  return {{a, b}, {b, a}};
}

Value operand_of(Value result, UnaryFn fn) {
  const auto* op = result.node->op.get_if<Unary>();
  return op && op->fn == fn ? result.node->inputs[0] : Value();
}

std::optional<double> number_in(Value scalar) {
  if (scalar.rank() > 0 || !scalar.constant() || scalar.dtype() > DType::F64) return {};
  return to_doubles(*scalar.constant())[0];
}

Values repeat(Value count, Values values, FunctionRef<Values(Value, const Values&)> step) {
  values.push_back(index(0));
  values = while_loop(
      values, [&](const Values& state) { return state.back() < count; },
      [&](const Values& state) {
        Values next = step(state.back(), state);
        next.push_back(state.back() + 1);
        return next;
      });
  values.pop_back();
  return values;
}

Value count_of(Value x, int begin, int end) {
  Value count = index(1);
  for (int axis = begin; axis < end; ++axis)
    count = axis == begin ? size_of(x, axis) : count * size_of(x, axis);
  return count;
}

}  // namespace thaw::onnx
