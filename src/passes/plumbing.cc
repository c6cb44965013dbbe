// Ops that undo, repeat or waste the work of those before them.

#include "base/convert.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

bool has_unit_steps(const Op& op) {
  return std::ranges::all_of(op.get<Slice>().steps, [](int64_t step) { return step == 1; });
}

// A slice that lies within one part of a concatenation, or within another slice, reads the source instead.
Value slice_of_source(Sweep& sweep, const Op& op, const Values& inputs) {
  const Node& source = *inputs[0].node;
  if (source.kind() != Kind::Concat && source.kind() != Kind::Slice) return {};
  std::optional<Shape> starts = constant_integers(inputs[1]);
  const std::optional<Shape> sizes = constant_integers(inputs[2]);
  const bool is_checked =
      std::ranges::all_of(source.inputs, &Type::is_static, &Value::type) && source.types[0].is_static();
  if (!starts || !sizes || !has_unit_steps(op) || !is_checked) return {};
  if (element_count(ir::apply(op, inputs).shape()) == 0) return {};

  if (source.kind() == Kind::Slice) {
    const std::optional<Shape> offsets = constant_integers(source.inputs[1]);
    if (!offsets || !has_unit_steps(source.op)) return {};
    for (size_t axis = 0; axis < starts->size(); ++axis) (*starts)[axis] += (*offsets)[axis];
    return sweep.apply(op, {source.inputs[0], indices(*starts), inputs[2]});
  }
  const int axis = source.op.get<Concat>().axis;
  int64_t& start = (*starts)[axis];
  for (Value part : source.inputs) {
    if (start < 0) break;
    if (start + (*sizes)[axis] <= part.dim(axis)) return sweep.apply(op, {part, indices(*starts), inputs[2]});
    start -= part.dim(axis);
  }
  return {};
}

bool is_scalar(Value x, double number) {
  return x.rank() == 0 && x.constant() && (is_integer(x.dtype()) || is_float(x.dtype())) &&
         to_doubles(*x.constant())[0] == number;
}

Value without_neutral(BinaryFn fn, Value a, Value b) {
  // Adding zero to a float is no identity: it turns -0 into +0.
  const bool is_exact = is_integer(a.dtype());
  switch (fn) {
    case BinaryFn::Add: return !is_exact ? Value() : is_scalar(b, 0) ? a : is_scalar(a, 0) ? b : Value();
    case BinaryFn::Sub: return is_exact && is_scalar(b, 0) ? a : Value();
    case BinaryFn::Mul: return is_scalar(b, 1) ? a : is_scalar(a, 1) ? b : Value();
    case BinaryFn::Div: return is_scalar(b, 1) ? a : Value();
    case BinaryFn::FloorDiv: return is_exact && is_scalar(b, 1) ? a : Value();
    case BinaryFn::And:
    case BinaryFn::Or:
    case BinaryFn::Min:
    case BinaryFn::Max: return a == b ? a : Value();
    default: return {};
  }
}

// Pointwise ops broadcast by themselves, so long as one operand still has the full shape.
Value without_broadcasts(Sweep& sweep, const Op& op, Values operands) {
  const auto is_broadcast = [](Value x) {
    return x.node->kind() == Kind::Broadcast && x.type().is_static() && x.node->inputs[0].type().is_static();
  };
  bool changed = false;
  for (Value& operand : operands) {
    const auto is_as_large = [&](Value other) {
      return other.shape() == operand.shape() && !is_broadcast(other);
    };
    if (!is_broadcast(operand) || std::ranges::none_of(operands, is_as_large)) continue;
    operand = operand.node->inputs[0];
    changed = true;
  }
  return changed ? sweep.apply(op, operands) : Value();
}

}  // namespace

Value simplify_plumbing(Sweep& sweep, const Node& old, const Values& inputs) {
  const Value x = inputs[0];
  if (const auto* op = old.op.get_if<Binary>()) {
    if (const Value same = without_neutral(op->fn, x, inputs[1])) return same;
  }
  if (is_pointwise(old.kind())) return without_broadcasts(sweep, old.op, inputs);
  if (old.kind() == Kind::Slice) return slice_of_source(sweep, old.op, inputs);
  if (old.kind() == Kind::ListStack && x.node->kind() == Kind::ListFrom && inputs.size() == 1)
    return x.node->inputs[0];
  if (const auto* op = old.op.get_if<Gather>(); op && inputs[1].rank() == 0 && x.type().is_static()) {
    return squeeze(slice_axis(x, op->axis, inputs[1], index(1)), op->axis);
  }
  return {};
}

}  // namespace thaw::passes
