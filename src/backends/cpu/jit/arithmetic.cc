#include "backends/cpu/jit/arithmetic.h"

#include <bit>
#include <cstring>

#include "base/convert.h"
#include "reference/elementwise.h"

namespace thaw::cpu::jit {
namespace {

using ir::BinaryFn;
using ir::CompareFn;
using ir::UnaryFn;

int bits_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

void call_unary(const ir::Node* node, uint64_t* slots) {
  reference::run_unary(node->op.get<ir::Unary>().fn, node->types[0].dtype, 1, slots, slots);
}

void call_binary(const ir::Node* node, uint64_t* slots) {
  reference::run_binary(node->op.get<ir::Binary>().fn,
                        {node->types[0].dtype, 1, slots, 0, slots + 1, 0, slots});
}

void call_unsigned_to_float(const ir::Node* node, uint64_t* slots) {
  *slots = node->types[0].dtype == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(*slots))
                                              : std::bit_cast<uint64_t>(static_cast<double>(*slots));
}

}  // namespace

int Arithmetic::variable(DType dtype, Variable::Home home) {
  const bool is_supported =
      dtype == DType::Bool || is_integer(dtype) || dtype == DType::F32 || dtype == DType::F64;
  if (!is_supported || program.variables.size() == kMaxVariables) throw Declined();
  program.variables.push_back({dtype, home});
  return static_cast<int>(program.variables.size()) - 1;
}

int Arithmetic::constant(DType dtype, uint64_t bits) {
  const int unused = 64 - bits_of(dtype);
  bits <<= unused;
  bits = is_signed_integer(dtype) ? static_cast<int64_t>(bits) >> unused : bits >> unused;
  const auto [entry, is_new] = constants_.try_emplace({dtype, bits});
  if (is_new) {
    entry->second = variable(dtype, Variable::Home::Constant);
    program.variables.back().bits = bits;
  }
  return entry->second;
}

int Arithmetic::constant(const Tensor& tensor) {
  uint64_t bits = 0;
  if (tensor.size() != 1 || tensor.byte_size() > sizeof bits) throw Declined();
  std::memcpy(&bits, tensor.bytes(), tensor.byte_size());
  return constant(tensor.dtype(), bits);
}

int Arithmetic::number(DType dtype, double value) {
  return constant(thaw::convert(Tensor::scalar(value), dtype));
}

void Arithmetic::add(Instruction instruction) {
  if (program.code.size() == 4 * kMaxVariables) throw Declined();
  instruction.depth = depth;
  program.code.push_back(instruction);
}

void Arithmetic::branch(const Test& test, bool when, int label) {
  add({Code::Branch, kNone, {test.a, test.b, kNone, kNone}, test.comparison, when, label});
}

void Arithmetic::require(const Test& test, const ir::Node& node, const std::vector<int>& inputs) {
  const int fine = label();
  branch(test, true, fine);
  Failure failure{&node};
  for (int input : inputs) {
    failure.inputs.push_back(input == kNone ? kNone : variable(dtype(input), Variable::Home::CallState));
    if (input != kNone) move(failure.inputs.back(), input);
  }
  add({.code = Code::Exit, .target = static_cast<int>(program.failures.size())});
  program.failures.push_back(std::move(failure));
  place(fine);
}

int Arithmetic::compute(Code code, int a, int b) {
  const int out = variable(dtype(a));
  add({code, out, {a, b, kNone, kNone}});
  const bool may_carry =
      code != Code::And && code != Code::Or && code != Code::Xor && code != Code::ShiftRight;
  if (bits_of(dtype(a)) < 32 && may_carry) add({Code::Convert, out, {out, kNone, kNone, kNone}});
  return out;
}

int Arithmetic::compare(const Test& test) {
  const int out = variable(DType::Bool);
  add({Code::Compare, out, {test.a, test.b, kNone, kNone}, test.comparison});
  return out;
}

int Arithmetic::select(const Test& test, int if_true, int if_false) {
  const int out = variable(dtype(if_true));
  add({Code::Select, out, {test.a, test.b, if_true, if_false}, test.comparison});
  return out;
}

int Arithmetic::convert(int x, DType to) {
  const int out = variable(to);
  add({Code::Convert, out, {x, kNone, kNone, kNone}});
  return out;
}

int Arithmetic::bitcast(int x, DType to) {
  if (!is_float(dtype(x)) && !is_float(to)) return convert(x, to);
  const int out = variable(to);
  move(out, x);
  return out;
}

int Arithmetic::call(Helper helper, const ir::Node& node, int a, int b) {
  const DType result = node.types[0].dtype, working = reference::working_type(dtype(a));
  if (working != dtype(a)) {
    a = convert(a, working);
    if (b != kNone) b = convert(b, working);
  }
  const int first = variable(working, Variable::Home::CallState),
            second = variable(working, Variable::Home::CallState);
  move(first, a);
  if (b != kNone) move(second, b);
  const int out = variable(is_float(result) ? result : working);
  add({.code = Code::Call, .out = out, .in = {first, kNone, kNone, kNone}, .helper = helper, .node = &node});
  return dtype(out) == result ? out : convert(out, result);
}

int Arithmetic::cast(const ir::Node& node, int x) {
  const DType from = dtype(x), to = node.types[0].dtype;
  if (to == DType::Bool) return compare(is_true(x));
  if (from == DType::U64 && is_float(to)) return call(call_unsigned_to_float, node, x);
  if (!is_float(from) || to != DType::U64) return convert(x, to);
  // The instruction reaches only 2^63. From 2^64 on it answers 2^63, as thaw::convert does.
  const int half = number(from, 0x1p63);
  const int upper = with_number(Code::Or, convert(compute(Code::Sub, x, half), DType::I64), INT64_MIN);
  return convert(select({CompareFn::GreaterEqual, x, half}, upper, convert(x, DType::I64)), to);
}

int Arithmetic::on_sign_bit(Code code, int x, bool complement) {
  const uint64_t sign = uint64_t{1} << (bits_of(dtype(x)) - 1);
  return compute(code, x, constant(dtype(x), complement ? ~sign : sign));
}

int Arithmetic::unary(const ir::Node& node, int x) {
  const UnaryFn fn = node.op.get<ir::Unary>().fn;
  const DType type = dtype(x);
  if (is_float(type)) {
    switch (fn) {
      case UnaryFn::Neg: return on_sign_bit(Code::Xor, x, false);
      case UnaryFn::Abs: return on_sign_bit(Code::And, x, true);
      case UnaryFn::Floor: return compute(Code::Floor, x);
      case UnaryFn::Ceil: return compute(Code::Ceil, x);
      case UnaryFn::Round: return compute(Code::Round, x);
      case UnaryFn::Sqrt: return compute(Code::Sqrt, x);
      case UnaryFn::Rsqrt: return compute(Code::Div, number(type, 1), compute(Code::Sqrt, x));
      default: return call(call_unary, node, x);
    }
  }
  const int zero = constant(type, 0);
  switch (fn) {
    case UnaryFn::Neg: return compute(Code::Sub, zero, x);
    case UnaryFn::Abs: return select({CompareFn::Less, x, zero}, compute(Code::Sub, zero, x), x);
    case UnaryFn::Sign:
      return select({CompareFn::Less, x, zero}, constant(type, -1), convert(compare(is_true(x)), type));
    case UnaryFn::Not: return with_number(Code::Xor, x, type == DType::Bool ? 1 : -1);
    case UnaryFn::Popcount: return call(call_unary, node, x);
    default: return x;  // Rounding.
  }
}

std::optional<int64_t> Arithmetic::positive_constant(int variable) const {
  const Variable& source = program.variables[variable];
  const auto value = static_cast<int64_t>(source.bits);
  return source.home == Variable::Home::Constant && value > 0 ? std::optional(value) : std::nullopt;
}

// For int32 or int64, after Granlund and Montgomery, "Division by invariant integers using multiplication".
// A negative x is complemented before and after, which both floors it and frees the bit that the multiplier
// would otherwise lack.
int Arithmetic::floor_quotient(int x, int64_t divisor) {
  const int width = bits_of(dtype(x)), log = std::bit_width(static_cast<uint64_t>(divisor) - 1);
  const auto multiplier =
      static_cast<int64_t>((static_cast<unsigned __int128>(1) << (width - 1 + log)) / divisor + 1);
  const int sign = with_number(Code::ShiftRight, x, width - 1);
  const int magnitude = convert(compute(Code::Xor, x, sign), DType::U64);
  const int quotient =
      width == 64 ? with_number(Code::ShiftRight, with_number(Code::MulHigh, magnitude, multiplier), log - 1)
                  : with_number(Code::ShiftRight, with_number(Code::Mul, magnitude, multiplier), 31 + log);
  return compute(Code::Xor, convert(quotient, dtype(x)), sign);
}

int Arithmetic::divide_by_constant(int x, int64_t divisor, bool floors, bool wants_remainder) {
  int quotient, remainder;
  if (std::has_single_bit(static_cast<uint64_t>(divisor))) {
    quotient = with_number(Code::ShiftRight, x, std::countr_zero(static_cast<uint64_t>(divisor)));
    remainder = with_number(Code::And, x, divisor - 1);
  } else {
    const DType working = reference::working_type(dtype(x));
    quotient = working == dtype(x) ? floor_quotient(x, divisor)
                                   : convert(floor_quotient(convert(x, working), divisor), dtype(x));
    remainder = compute(Code::Sub, x, with_number(Code::Mul, quotient, divisor));
  }
  const int floored = wants_remainder ? remainder : quotient;
  if (floors || !is_signed_integer(dtype(x))) return floored;
  const int towards_zero = with_number(Code::Add, floored, wants_remainder ? -divisor : 1);
  return select({CompareFn::Less, x, constant(dtype(x), 0)},
                select(is_true(remainder), towards_zero, floored), floored);
}

int Arithmetic::divide(const ir::Node& node, int a, int b, bool floors, bool wants_remainder) {
  const DType type = dtype(a);
  const std::optional<int64_t> divisor = positive_constant(b);
  if (divisor && (type != DType::U64 || std::has_single_bit(static_cast<uint64_t>(*divisor)))) {
    return divide_by_constant(a, *divisor, floors, wants_remainder);
  }
  require(is_true(b), node, {a, b});
  if (!is_signed_integer(type)) return compute(wants_remainder ? Code::Remainder : Code::Div, a, b);

  // The lowest integer would trap when divided by -1, so that becomes a division by 1 and a negation.
  const int zero = constant(type, 0);
  const Test negates{CompareFn::Equal, b, constant(type, -1)};
  const int safe = select(negates, constant(type, 1), b);
  const int quotient = compute(Code::Div, a, safe);
  const int remainder = compute(Code::Sub, a, compute(Code::Mul, quotient, safe));
  const int truncated =
      wants_remainder ? remainder : select(negates, compute(Code::Sub, zero, quotient), quotient);
  if (!floors) return truncated;
  const int lowered = compute(Code::Add, truncated, wants_remainder ? b : constant(type, -1));
  const Test signs_differ{CompareFn::Less, compute(Code::Xor, remainder, b), zero};
  return select(is_true(remainder), select(signs_differ, lowered, truncated), truncated);
}

// After Lemire, Kaser and Kurz, "Faster remainder by direct computation". Adding a multiple of the divisor
// makes x positive in 33 bits, and the test is exact while those and the divisor's fit in 64.
std::optional<Test> Arithmetic::is_multiple(int x, int divisor, bool wanted) {
  const std::optional<int64_t> d = positive_constant(divisor);
  if (dtype(x) != DType::I32 || !d || std::has_single_bit(static_cast<uint64_t>(*d))) return {};
  const uint64_t inverse = UINT64_MAX / *d + 1, offset = round_up(int64_t{1} << 31, *d);
  const int scaled = compute(Code::Mul, convert(x, DType::U64), constant(DType::U64, inverse));
  const int fraction = compute(Code::Add, scaled, constant(DType::U64, offset * inverse));
  return Test{wanted ? CompareFn::Less : CompareFn::GreaterEqual, fraction, constant(DType::U64, inverse)};
}

int Arithmetic::binary(const ir::Node& node, int a, int b) {
  const BinaryFn fn = node.op.get<ir::Binary>().fn;
  const DType type = dtype(a);
  switch (fn) {
    case BinaryFn::Add: return compute(Code::Add, a, b);
    case BinaryFn::Sub: return compute(Code::Sub, a, b);
    case BinaryFn::Mul: return compute(Code::Mul, a, b);
    case BinaryFn::And: return compute(Code::And, a, b);
    case BinaryFn::Or: return compute(Code::Or, a, b);
    case BinaryFn::Xor: return compute(Code::Xor, a, b);
    case BinaryFn::Min:
    case BinaryFn::Max: {
      const int chosen = select({fn == BinaryFn::Min ? CompareFn::Less : CompareFn::Greater, b, a}, b, a);
      return is_float(type) ? select({CompareFn::NotEqual, b, b}, b, chosen) : chosen;
    }
    case BinaryFn::ShiftLeft:
    case BinaryFn::ShiftRight: {
      const int zero = constant(type, 0), last = constant(type, bits_of(type) - 1);
      const int count =
          positive_constant(b).value_or(INT64_MAX) < bits_of(type)
              ? b
              : select({CompareFn::Less, b, zero}, zero, select({CompareFn::Greater, b, last}, last, b));
      return compute(fn == BinaryFn::ShiftLeft ? Code::ShiftLeft : Code::ShiftRight, a, count);
    }
    case BinaryFn::Pow:
      if (is_signed_integer(type)) require({CompareFn::GreaterEqual, b, constant(type, 0)}, node, {a, b});
      return call(call_binary, node, a, b);
    default: break;
  }
  const bool floors = fn == BinaryFn::FloorDiv || fn == BinaryFn::FloorMod;
  const bool wants_quotient = fn == BinaryFn::Div || fn == BinaryFn::FloorDiv;
  if (!is_float(type)) return divide(node, a, b, floors, !wants_quotient);
  if (!wants_quotient) return call(call_binary, node, a, b);
  const int quotient = compute(Code::Div, a, b);
  return floors ? compute(Code::Floor, quotient) : quotient;
}

}  // namespace thaw::cpu::jit
