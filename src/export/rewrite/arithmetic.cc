// The scalar functions that ONNX lacks or rounds differently, and the dtypes that runtimes lack kernels for.

#include <cmath>
#include <numbers>

#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using namespace ir;
using std::numbers::pi;

Value log1p(Value x) { return unary(UnaryFn::Log1p, x); }
Value expm1(Value x) { return unary(UnaryFn::Expm1, x); }
Value atan(Value x) { return unary(UnaryFn::Atan, x); }

// Kahan's forms, in which the rounding error of u cancels.
Value spell_log1p(Value x) {
  const Value u = x + 1;
  return select(equal(u, 1) | equal(u, INFINITY), x, log(u) * (x / (u - 1)));
}

Value spell_expm1(Value x) {
  const Value u = exp(x);
  return select(abs(x) < 1, select(equal(u, 1), x, (u - 1) * (x / log(u))), u - 1);
}

// From here on, 1 - erf loses digits, and the continued fraction for erfc converges quickly.
constexpr double kTail = 1.5;

Value erfc_tail(Value a) {
  const int64_t terms = a.dtype() == DType::F64 ? 90 : 20;
  const Value fraction = repeat(index(terms), {a}, [&](Value i, const Values& rest) {
    return Values{a + cast(index(terms) - i, a.dtype()) * 0.5 / rest[0]};
  })[0];
  return exp(-a * a) * std::numbers::inv_sqrtpi / fraction;
}

Value spell_erfc(Value x) {
  return select(x > kTail, erfc_tail(maximum(x, kTail)), 1 - unary(UnaryFn::Erf, x));
}

// A series whose terms are all positive, and beyond it the tail.
Value wide_erf(Value x) {
  constexpr int64_t kTerms = 30;
  const Value a = minimum(abs(x), kTail);
  const Value sum = repeat(index(kTerms), {full_like(a, 1)}, [&](Value i, const Values& rest) {
    return Values{1 + rest[0] * a * a / (cast(index(kTerms) - i, a.dtype()) + 0.5)};
  })[0];
  const Value near = sum * a * exp(-a * a) * (2 * std::numbers::inv_sqrtpi);
  return unary(UnaryFn::Sign, x) * select(abs(x) > kTail, 1 - erfc_tail(maximum(abs(x), kTail)), near);
}

// Runtimes have these for float32 alone.
Value spell_for_float64(UnaryFn fn, Value x) {
  const auto sin = [](Value angle) { return unary(UnaryFn::Sin, angle); };
  const auto cos = [](Value angle) { return unary(UnaryFn::Cos, angle); };
  switch (fn) {
    case UnaryFn::Erf: return wide_erf(x);
    case UnaryFn::Softplus: return maximum(x, 0) + log1p(exp(-abs(x)));
    case UnaryFn::Tan: return sin(x) / cos(x);
    case UnaryFn::Atan: {
      // The tangent of what float32 has missed is, to all digits, that angle itself.
      const Value slope = minimum(maximum(x, -1e30), 1e30);
      const Value rough = cast(atan(cast(slope, DType::F32)), DType::F64);
      return rough + (slope * cos(rough) - sin(rough)) / (cos(rough) + slope * sin(rough));
    }
    case UnaryFn::Asin: return atan(x / sqrt((1 - x) * (1 + x)));
    case UnaryFn::Acos: return atan(sqrt((1 - x) / (1 + x))) * 2;
    case UnaryFn::Sinh: return (expm1(x) - expm1(-x)) * 0.5;
    case UnaryFn::Cosh: return (exp(x) + exp(-x)) * 0.5;
    case UnaryFn::Asinh: {
      const Value a = abs(x);
      const Value size =
          select(a > 1e8, log(a) + std::numbers::ln2, log1p(a + a * a / (1 + sqrt(1 + a * a))));
      return unary(UnaryFn::Sign, x) * size;
    }
    case UnaryFn::Acosh: return log1p((x - 1) + sqrt(x - 1) * sqrt(x + 1));
    case UnaryFn::Atanh: return (log1p(x) - log1p(-x)) * 0.5;
    default: return {};
  }
}

int64_t width_of(Value x) { return 8 * static_cast<int64_t>(size_of(x.dtype())); }

// 2 to the power of an int64 in [0, 63].
Value power_of_two(Value exponent, DType dtype) {
  Shape powers;
  for (int bit = 0; bit < 64; ++bit) powers.push_back(static_cast<int64_t>(uint64_t{1} << bit));
  return cast(gather(indices(powers), exponent), dtype);
}

Value spell_integer_unary(UnaryFn fn, Value x) {
  switch (fn) {
    case UnaryFn::Not: return cast(index(-1), x.dtype()) - x;
    case UnaryFn::Neg: return is_unsigned_integer(x.dtype()) ? 0.0 - x : Value();
    case UnaryFn::Popcount: {
      const Value shifted =
          binary(BinaryFn::ShiftRight, expand_dims(x, -1), cast(iota(index(width_of(x))), x.dtype()));
      return reduce(ReduceFn::Sum, floor_mod(shifted, 2), {-1});
    }
    case UnaryFn::Floor:
    case UnaryFn::Ceil:
    case UnaryFn::Round: return x;
    default: return {};
  }
}

Value spell_unary(UnaryFn fn, Value x) {
  if (is_integer(x.dtype())) return spell_integer_unary(fn, x);
  const auto spelling = fn == UnaryFn::Log1p   ? spell_log1p
                        : fn == UnaryFn::Expm1 ? spell_expm1
                        : fn == UnaryFn::Erfc  ? spell_erfc
                                               : nullptr;
  // A runtime's float16 sign of NaN is 0.
  if (fn == UnaryFn::Sign && x.dtype() == DType::F16) return cast(unary(fn, cast(x, DType::F32)), x.dtype());
  if (spelling) return cast(spelling(cast(x, std::max(x.dtype(), DType::F32))), x.dtype());
  return x.dtype() == DType::F64 ? spell_for_float64(fn, x) : Value();
}

// Whether a truncated quotient is one too high, and its remainder has the wrong sign.
Value is_rounded_up(Value remainder, Value divisor) {
  return not_equal(remainder, 0.0) & binary(BinaryFn::Xor, remainder < 0, divisor < 0);
}

// By squaring, since a runtime's Pow goes through a double.
Value integer_power(Value base, Value exponent) {
  const Value ones = full_like(base + exponent, 1);
  return while_loop(
      {ones, base, exponent}, [](const Values& state) { return reduce_all(ReduceFn::Max, state[2] > 0); },
      [](const Values& state) {
        const Value is_odd = equal(floor_mod(state[2], 2), 1);
        return Values{select(is_odd, state[0] * state[1], state[0]), state[1] * state[1], state[2] / 2};
      })[0];
}

Value spell_integer_binary(BinaryFn fn, Value a, Value b) {
  switch (fn) {
    case BinaryFn::Mod: return a - a / b * b;
    case BinaryFn::FloorDiv: {
      const Value quotient = a / b;
      if (is_unsigned_integer(a.dtype())) return quotient;
      return quotient - cast(is_rounded_up(a - quotient * b, b), a.dtype());
    }
    case BinaryFn::Pow: return number_in(b) == 2 ? a * a : integer_power(a, b);
    case BinaryFn::ShiftLeft:
    case BinaryFn::ShiftRight: {
      const Value count = cast(minimum(maximum(b, 0.0), static_cast<double>(width_of(a) - 1)), DType::I64);
      if (fn == BinaryFn::ShiftLeft) return a * power_of_two(count, a.dtype());
      // In two steps, because the highest power is negative.
      const Value half = count / 2;
      return floor_div(floor_div(a, power_of_two(half, a.dtype())), power_of_two(count - half, a.dtype()));
    }
    default: return {};
  }
}

Value atan2(Value y, Value x) {
  const auto has_sign = [](Value v) { return (v < 0) | (1 / v < 0); };  // Of -0 too.
  const Value ratio = abs(y) / abs(x);
  const Value acute =
      atan(select(equal(y, 0.0) & equal(x, x), abs(y), where(equal(abs(y), abs(x)), 1, ratio)));
  const Value angle = select(has_sign(x), pi - acute, acute);
  return angle * where(has_sign(y), scalar(y.dtype(), -1), 1);
}

Value spell_binary(BinaryFn fn, Value a, Value b) {
  if (is_integer(a.dtype())) return spell_integer_binary(fn, a, b);
  if (a.dtype() == DType::Bool) return fn == BinaryFn::Min ? a & b : fn == BinaryFn::Max ? a | b : Value();
  switch (fn) {
    case BinaryFn::FloorDiv: return floor(a / b);
    case BinaryFn::FloorMod: {
      const Value remainder = binary(BinaryFn::Mod, a, b);
      return select(is_rounded_up(remainder, b), remainder + b, remainder);
    }
    case BinaryFn::Atan2: return atan2(a, b);
    default: return {};
  }
}

// Between integers. A cast to a narrower type keeps the low bits.
Value spell_bitcast(Value x, DType dtype) {
  const auto from = static_cast<int64_t>(size_of(x.dtype())), to = static_cast<int64_t>(size_of(dtype));
  if (from == to) return cast(x, dtype);
  const Value offsets = iota(index(std::max(from, to) / std::min(from, to))) * index(8 * std::min(from, to));
  const Value wide = cast(x, DType::I64);
  if (from > to) return cast(binary(BinaryFn::ShiftRight, expand_dims(wide, -1), offsets), dtype);
  const Value parts = floor_mod(wide, index(int64_t{1} << (8 * from))) * power_of_two(offsets, DType::I64);
  Value sum = take(parts, -1, 0);
  for (int64_t i = 1; i < to / from; ++i) sum = sum + take(parts, -1, i);
  return cast(sum, dtype);
}

Value spell_mean(const Reduce& op, Value x) {
  // Of nothing, a runtime's mean is 0. An image is never empty, and its mean has a kernel of its own.
  const bool may_be_empty = std::ranges::any_of(op.axes, [&](int axis) { return x.dim(axis) <= 0; });
  const bool is_pooling = x.rank() == 4 && op.axes == std::vector{1, 2} && x.dim(1) != 0 && x.dim(2) != 0;
  if (is_float(x.dtype()) && (!may_be_empty || is_pooling)) return {};
  const DType wide = is_float(x.dtype())       ? std::max(x.dtype(), DType::F32)
                     : x.dtype() == DType::U64 ? DType::U64
                                               : DType::I64;
  Value count = index(1);
  for (const int axis : op.axes) count = count * size_of(x, axis);
  if (is_integer(wide)) count = maximum(count, 1);
  return cast(reduce(ReduceFn::Sum, cast(x, wide), op.axes, op.keep_dims) / cast(count, wide), x.dtype());
}

// A runtime's sum or product of integers saturates, where TensorFlow's wraps. Its running sum does wrap.
Value spell_wrapping(const Reduce& op, Value x) {
  constexpr int64_t kMaxUnrolled = 8;  // Most products are of a few sizes.
  const bool is_product = op.fn == ReduceFn::Prod;
  // The translation widens these instead.
  if (!is_product && size_of(x.dtype()) <= 4 && x.dtype() != DType::U32) return {};
  Values kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = std::ranges::binary_search(op.axes, axis);
    if (!is_reduced || op.keep_dims) kept.push_back(is_reduced ? index(1) : size_of(x, axis));
  }
  const int count = static_cast<int>(op.axes.size());
  for (int i = 0; i < count; ++i) x = move_axis(x, op.axes[i], i);
  const Value rest = shape_of(x, count, x.rank());
  const Value rows = count == 1 ? x : reshape(x, make_shape({count_of(x, 0, count), rest}));
  Value total;
  if (is_product && rows.dim(0) > 0 && rows.dim(0) <= kMaxUnrolled) {
    for (int64_t i = 0; i < rows.dim(0); ++i)
      total = i == 0 ? gather(rows, index(0)) : total * gather(rows, index(i));
  } else {
    const Value neutral = broadcast(scalar(x.dtype(), is_product), make_shape({index(1), rest}));
    total = gather(apply(Cumulative{op.fn, 0}, {concat({neutral, rows}, 0)}), size_of(rows, 0));
  }
  return op.keep_dims ? reshape(total, make_shape(kept)) : total;
}

Value spell_reduction(const Reduce& op, Value x) {
  if (op.fn == ReduceFn::Mean) return spell_mean(op, x);
  return is_integer(x.dtype()) && is_one_of(op.fn, ReduceFn::Sum, ReduceFn::Prod) ? spell_wrapping(op, x)
                                                                                  : Value();
}

bool compares_elements(const Node& node) {
  const auto* op = node.op.get_if<Reduce>();
  return node.kind() == Kind::ArgReduce || node.kind() == Kind::Sort ||
         (op && (op->fn == ReduceFn::Min || op->fn == ReduceFn::Max));
}

// The dtype in which runtimes can do the node's work on elements of this one.
DType working_dtype(const Node& node, DType dtype) {
  const Kind kind = node.kind();
  const bool is_arithmetic = kind == Kind::Unary || kind == Kind::Binary || kind == Kind::Compare;
  const bool combines = node.family() == Family::Reduction || is_one_of(kind, Kind::Scatter, Kind::Unique);
  const bool is_indexing = combines || is_one_of(kind, Kind::Select, Kind::Pad);
  const bool is_heavy = ir::is_heavy(kind) || kind == Kind::Composite;
  if (dtype == DType::BF16 && kind == Kind::Broadcast) return DType::F32;
  if (!is_arithmetic && !is_indexing && !is_heavy) return dtype;

  if (dtype == DType::BF16 || (dtype == DType::F16 && combines)) return DType::F32;
  if (dtype == DType::Bool && is_arithmetic && kind != Kind::Compare) return dtype;
  if (dtype == DType::U64 && is_arithmetic) return dtype;
  if (is_float(dtype) || dtype == DType::String) return dtype;
  return kind == Kind::Unique || dtype == DType::U32 || size_of(dtype) == 8 ? DType::I64 : DType::I32;
}

// Which operands are elements, and not conditions, indices or sizes.
bool is_data(Kind kind, size_t position) {
  switch (kind) {
    case Kind::Select: return position > 0;
    case Kind::Pad:
    case Kind::Scatter: return position != 1;
    case Kind::Broadcast:
    case Kind::Sort:
    case Kind::Resample: return position == 0;
    default: return position < 2;
  }
}

}  // namespace

Values spell_arithmetic(const Node& old, const Values& in) {
  Value result;
  if (const auto* op = old.op.get_if<Unary>()) result = spell_unary(op->fn, in[0]);
  if (const auto* op = old.op.get_if<Binary>()) result = spell_binary(op->fn, in[0], in[1]);
  if (const auto* op = old.op.get_if<Reduce>()) result = spell_reduction(*op, in[0]);
  if (const auto* op = old.op.get_if<Bitcast>(); op && is_integer(op->dtype) && is_integer(in[0].dtype()))
    result = spell_bitcast(in[0], op->dtype);
  return result ? Values{result} : Values();
}

Values widen_dtype(const Node& old, const Values& in) {
  const DType dtype = in[old.kind() == Kind::Select ? 1 : 0].dtype(), wide = working_dtype(old, dtype);
  if (wide == dtype) return {};
  if (old.kind() == Kind::Composite) return replay(*old.regions[0], in);
  // Adding the sign bit carries the order of uint64 over to int64, and back.
  const auto ordered = [&](Value x) {
    return dtype == DType::U64 && compares_elements(old) ? x + index(INT64_MIN) : x;
  };
  Values operands = in;
  for (size_t i = 0; i < in.size(); ++i) {
    if (is_data(old.kind(), i)) operands[i] = ordered(cast(in[i], wide));
  }
  Values results = emit(old.op, operands);
  if (old.kind() == Kind::Compare || old.kind() == Kind::ArgReduce || old.kind() == Kind::Unique)
    return results;

  // The extreme of nothing is a limit of the narrow type.
  if (const auto* op = old.op.get_if<Reduce>();
      op && compares_elements(old) && !is_float(dtype) && dtype != DType::U64) {
    const int64_t bits =
        dtype == DType::Bool ? 1 : 8 * static_cast<int64_t>(size_of(dtype)) - is_signed_integer(dtype);
    const double end = std::ldexp(1, static_cast<int>(bits));
    results[0] = op->fn == ReduceFn::Min ? minimum(results[0], end - 1)
                                         : maximum(results[0], is_signed_integer(dtype) ? -end : 0);
  }
  results[0] = cast(ordered(results[0]), dtype);
  return results;
}

}  // namespace thaw::onnx
