// Arithmetic, comparison, logic, casts and complex numbers.

#include <limits>

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <UnaryFn fn>
Values lower_unary(const OpNode& node) {
  return {unary(fn, node[0])};
}

template <BinaryFn fn>
Values lower_binary(const OpNode& node) {
  return {binary(fn, node[0], node[1])};
}

template <CompareFn fn>
Values lower_compare(const OpNode& node) {
  return {compare(fn, node[0], node[1])};
}

// tf.math.bincount, and so each of Keras's encoders, clamps its size from both sides to one constant.
Values lower_minimum(const OpNode& node) {
  const Value limit = node[0], x = node[1];
  const auto* inner = x.node->op.get_if<Binary>();
  if (inner && inner->fn == BinaryFn::Max && is_signed_integer(x.dtype()) && x.dtype() == limit.dtype() &&
      x.rank() == 0 && limit.rank() == 0) {
    const std::optional<int64_t> least = known_elements(x.node->inputs[0])[0],
                                 most = known_elements(limit)[0];
    if (least && least == most) return {limit};
  }
  return {minimum(limit, x)};
}

bool cannot_broadcast(Value a, Value b) {
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    const auto is_firm = [](int64_t size) { return size != 1 && size != kUnknown; };
    if (is_firm(a.dim(axis)) && is_firm(b.dim(axis)) && a.dim(axis) != b.dim(axis)) return true;
  }
  return false;
}

// Python's == asks for a scalar answer in place of an error when the shapes do not broadcast.
Values lower_equality(const OpNode& node) {
  const bool negated = node.op() == "NotEqual";
  if (!node.flag("incompatible_shape_error", true) && cannot_broadcast(node[0], node[1])) {
    return {constant(Tensor::scalar(negated))};
  }
  return {compare(negated ? CompareFn::NotEqual : CompareFn::Equal, node[0], node[1])};
}

Values lower_approximate_equal(const OpNode& node) {
  require_same_shape(node[0], node[1], "the operands");
  return {abs(node[0] - node[1]) < node.real("tolerance", 1e-5F)};
}

Values lower_truncate_div(const OpNode& node) {
  const Value quotient = node[0] / node[1];
  if (!is_float(quotient.dtype())) return {quotient};
  return {where(quotient < 0, unary(UnaryFn::Ceil, quotient), floor(quotient))};
}

Values lower_squared_difference(const OpNode& node) {
  const Value difference = node[0] - node[1];
  return {conjugate(difference) * difference};
}

Value log1p(Value x) { return unary(UnaryFn::Log1p, x); }

// Zero where `test` is, and elsewhere f(operand). At those zeros f is given a harmless 1, because an infinite
// slope would make the gradient NaN even though f is not chosen.
Values unless_zero(Value test, Value operand, FunctionRef<Value(Value)> f) {
  const Value is_zero = equal(test, 0);
  return {where(is_zero, 0, f(where(is_zero, 1, operand)))};
}

Values lower_add_n(const OpNode& node) {
  Value sum = node[0];
  if (sum.type().is_list()) unsupported("adding tensor lists is not supported");
  for (const Value term : node.inputs(1)) {
    require_same_shape(node[0], term, "the terms");
    sum = sum + term;
  }
  return {sum};
}

Values lower_clip(const OpNode& node) {
  for (const Value bound : node.inputs(1)) {
    if (bound.rank() > 0) require_same_shape(node[0], bound, "the input and its bounds");
  }
  return {maximum(minimum(node[0], node[2]), node[1])};
}

// The first Select does not broadcast, but lets a vector choose whole rows.
Values lower_select(const OpNode& node) {
  const Value condition = node[0];
  require_same_shape(node[1], node[2], "the two choices");
  if (condition.rank() == 1 && node[1].rank() > 1) {
    require_same_size(condition, 0, node[1], 0, "the condition's length and the number of rows");
    return {select(align_left(condition, node[1].rank()), node[1], node[2])};
  }
  if (condition.rank() > 0) require_same_shape(condition, node[1], "the condition and the choices");
  return {select(condition, node[1], node[2])};
}

DType signed_integer_like(DType dtype) {
  return size_of(dtype) == 8 ? DType::I64 : size_of(dtype) == 4 ? DType::I32 : DType::I16;
}

int mantissa_bits(DType dtype) {
  return dtype == DType::F64 ? 52 : dtype == DType::F32 ? 23 : dtype == DType::F16 ? 10 : 7;
}

Values lower_cast(const OpNode& node) {
  Value x = node[0];
  const DType to = node.dtype("DstT");
  const int lost_bits =
      is_float(x.dtype()) && is_float(to) ? mantissa_bits(x.dtype()) - mantissa_bits(to) : 0;
  if (node.flag("Truncate", false) && lost_bits > 0) {
    const Value bits = bitcast(x, signed_integer_like(x.dtype()));
    const Value mask = cast(index(-(int64_t{1} << lost_bits)), bits.dtype());
    x = select(equal(x, x), bitcast(bits & mask, x.dtype()), x);
  }
  return {cast(x, to)};
}

// Floats of one sign are ordered as their bits are.
Values lower_next_after(const OpNode& node) {
  const Value from = node[0];
  const Value to = node[1];
  const Value bits = bitcast(from, signed_integer_like(from.dtype()));
  const Value step = cast(where(equal(to > from, from > 0), index(1), index(-1)), bits.dtype());
  const Value tiniest = bitcast(scalar(bits.dtype(), 1), from.dtype());
  const Value next =
      select(equal(from, 0), select(to > 0, tiniest, -tiniest), bitcast(bits + step, from.dtype()));
  return {select(equal(from, to), to, select((from < to) | (from > to), next, from + to))};
}

Value real_part(Value z) {
  return is_complex(z.dtype()) ? cast(z, z.dtype() == DType::C64 ? DType::F32 : DType::F64) : z;
}

Value imaginary_part(Value z) {
  return is_complex(z.dtype()) ? take(bitcast(z, real_part(z).dtype()), -1, 1) : zeros_like(z);
}

// hypot, in real ops: spectrograms need it, and only those have fast kernels. Nothing overflows on the way.
Value magnitude(Value z) {
  const Value parts = abs(bitcast(z, real_part(z).dtype()));
  const Value x = take(parts, -1, 0), y = take(parts, -1, 1);
  const Value larger = maximum(x, y);
  const Value ratio = where(equal(larger, 0.0), 0.0, minimum(x, y) / larger);
  return where(equal(x, kInfinity) | equal(y, kInfinity), kInfinity, larger * sqrt(1 + ratio * ratio));
}

Values lower_complex(const OpNode& node) {
  const Value parts = stack(broadcast_together({node[0], node[1]}), -1);
  return {bitcast(parts, node[0].dtype() == DType::F32 ? DType::C64 : DType::C128)};
}

Values lower_cross(const OpNode& node) {
  const Value a = with_rank_at_least(node[0], 1, "the operands");
  const Value b = node[1];
  require_same_shape(a, b, "the operands");
  check(equal(size_of(a, -1), 3), "the last axis must have size 3");
  const auto rotated = [](Value x, int by) {
    return gather(x, indices({by, (by + 1) % 3, (by + 2) % 3}), -1);
  };
  return {rotated(a, 1) * rotated(b, 2) - rotated(a, 2) * rotated(b, 1)};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"Neg", lower_unary<UnaryFn::Neg>},
    {"Abs", lower_unary<UnaryFn::Abs>},
    {"Sign", lower_unary<UnaryFn::Sign>},
    {"LogicalNot Invert", lower_unary<UnaryFn::Not>},
    {"Floor", lower_unary<UnaryFn::Floor>},
    {"Ceil", lower_unary<UnaryFn::Ceil>},
    {"Round Rint", lower_unary<UnaryFn::Round>},
    {"Sqrt", lower_unary<UnaryFn::Sqrt>},
    {"Rsqrt", lower_unary<UnaryFn::Rsqrt>},
    {"Exp", lower_unary<UnaryFn::Exp>},
    {"Expm1", lower_unary<UnaryFn::Expm1>},
    {"Log", lower_unary<UnaryFn::Log>},
    {"Log1p", lower_unary<UnaryFn::Log1p>},
    {"Erf", lower_unary<UnaryFn::Erf>},
    {"Erfc", lower_unary<UnaryFn::Erfc>},
    {"Sin", lower_unary<UnaryFn::Sin>},
    {"Cos", lower_unary<UnaryFn::Cos>},
    {"Tan", lower_unary<UnaryFn::Tan>},
    {"Asin", lower_unary<UnaryFn::Asin>},
    {"Acos", lower_unary<UnaryFn::Acos>},
    {"Atan", lower_unary<UnaryFn::Atan>},
    {"Sinh", lower_unary<UnaryFn::Sinh>},
    {"Cosh", lower_unary<UnaryFn::Cosh>},
    {"Asinh", lower_unary<UnaryFn::Asinh>},
    {"Acosh", lower_unary<UnaryFn::Acosh>},
    {"Atanh", lower_unary<UnaryFn::Atanh>},
    {"Square", [](N n) -> Values { return {n[0] * n[0]}; }},
    {"Reciprocal Inv", [](N n) -> Values { return {1 / n[0]}; }},
    {"IsNan", [](N n) -> Values { return {not_equal(n[0], n[0])}; }},
    {"IsInf", [](N n) -> Values { return {equal(abs(n[0]), kInfinity)}; }},
    {"IsFinite", [](N n) -> Values { return {abs(n[0]) < kInfinity}; }},
    {"PopulationCount", [](N n) -> Values { return {cast(unary(UnaryFn::Popcount, n[0]), DType::U8)}; }},

    {"Add AddV2", lower_binary<BinaryFn::Add>},
    {"Sub", lower_binary<BinaryFn::Sub>},
    {"Mul", lower_binary<BinaryFn::Mul>},
    {"Div RealDiv", lower_binary<BinaryFn::Div>},
    {"TruncateDiv", lower_truncate_div},
    {"FloorDiv", lower_binary<BinaryFn::FloorDiv>},
    {"Mod TruncateMod", lower_binary<BinaryFn::Mod>},
    {"FloorMod", lower_binary<BinaryFn::FloorMod>},
    {"Pow", lower_binary<BinaryFn::Pow>},
    {"Minimum", lower_minimum},
    {"Maximum", lower_binary<BinaryFn::Max>},
    {"Atan2", lower_binary<BinaryFn::Atan2>},
    {"LogicalAnd BitwiseAnd", lower_binary<BinaryFn::And>},
    {"LogicalOr BitwiseOr", lower_binary<BinaryFn::Or>},
    {"BitwiseXor", lower_binary<BinaryFn::Xor>},
    {"LeftShift", lower_binary<BinaryFn::ShiftLeft>},
    {"RightShift", lower_binary<BinaryFn::ShiftRight>},
    {"SquaredDifference", lower_squared_difference},
    {"DivNoNan", [](N n) { return unless_zero(n[1], n[1], [&](Value y) { return n[0] / y; }); }},
    {"MulNoNan", [](N n) { return unless_zero(n[1], n[0], [&](Value x) { return x * n[1]; }); }},
    {"Xdivy", [](N n) { return unless_zero(n[0], n[1], [&](Value y) { return n[0] / y; }); }},
    {"Xlogy", [](N n) { return unless_zero(n[0], n[1], [&](Value y) { return n[0] * log(y); }); }},
    {"Xlog1py", [](N n) { return unless_zero(n[0], n[1], [&](Value y) { return n[0] * log1p(y); }); }},
    {"NextAfter", lower_next_after},
    {"AddN AccumulateNV2", lower_add_n},
    {"ClipByValue", lower_clip},
    {"Cross", lower_cross},

    // Gradients, from the forward result and the incoming gradient.
    {"SqrtGrad", [](N n) -> Values { return {n[1] * 0.5 / conjugate(n[0])}; }},
    {"RsqrtGrad", [](N n) -> Values { return {n[1] * -0.5 * conjugate(n[0] * n[0] * n[0])}; }},
    {"ReciprocalGrad InvGrad", [](N n) -> Values { return {-n[1] * conjugate(n[0] * n[0])}; }},

    {"Equal NotEqual", lower_equality},
    {"Less", lower_compare<CompareFn::Less>},
    {"LessEqual", lower_compare<CompareFn::LessEqual>},
    {"Greater", lower_compare<CompareFn::Greater>},
    {"GreaterEqual", lower_compare<CompareFn::GreaterEqual>},
    {"ApproximateEqual", lower_approximate_equal},
    {"Select", lower_select},
    {"SelectV2", [](N n) -> Values { return {select(n[0], n[1], n[2])}; }},

    {"Cast", lower_cast},
    {"Bitcast", [](N n) -> Values { return {bitcast(n[0], n.dtype("type"))}; }},
    {"Complex", lower_complex},
    {"Real", [](N n) -> Values { return {real_part(n[0])}; }},
    {"Imag", [](N n) -> Values { return {imaginary_part(n[0])}; }},
    {"Conj", [](N n) -> Values { return {conjugate(n[0])}; }},
    {"ComplexAbs", [](N n) -> Values { return {magnitude(n[0])}; }},
    {"Angle", [](N n) -> Values { return {binary(BinaryFn::Atan2, imaginary_part(n[0]), real_part(n[0]))}; }},
};

}  // namespace

OpTable pointwise_ops() { return kOps; }

}  // namespace thaw::tf
