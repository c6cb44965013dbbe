// Functions of several operands, which broadcast.

#include <array>
#include <bit>
#include <cmath>

#include "frontends/tflite/integers.h"

namespace thaw::tflite {
namespace {

using namespace ir;
using N = const OpNode&;

// Both operands on one grid, which is 2^bits times as fine as twice the coarser of theirs.
struct Aligned {
  Term a, b;
  double step;
};

Aligned align(const OpNode& node, int bits) {
  const double coarse = 2.0 * std::max(node.grid(0).scale, node.grid(1).scale);
  const auto operand = [&](int i) {
    return Term{node[i], node.grid(i).zero, bits, node.grid(i).scale / coarse};
  };
  return {operand(0), operand(1), std::ldexp(coarse, -bits)};
}

bool is_power_of_two(Grid grid) {
  return std::abs(std::log2(grid.scale) - std::round(std::log2(grid.scale))) < 1e-3;
}

Values lower_quantized_sum(const OpNode& node) {
  const Grid out = node.result_grid();
  const bool is_wide = size_of(out.dtype) == 2;
  if (is_wide && node.flag("shifts_int16") &&
      std::ranges::all_of(std::array{node.grid(0), node.grid(1), out}, is_power_of_two))
    unsupported("16-bit sums whose scales are all powers of two are not supported");
  auto [a, b, step] = align(node, is_wide ? 15 : 20);
  if (node.op() == "SUB") b.factor = -b.factor;
  return {quantized_sum(a, b, onto_result_grid(node, {step / out.scale}))};
}

Values lower_quantized_product(const OpNode& node) {
  const double factor = double{node.grid(0).scale} * node.grid(1).scale / node.result_grid().scale;
  return {quantized_product(node[0], node.grid(0).zero, node[1], node.grid(1).zero,
                            onto_result_grid(node, {factor}))};
}

Values lower_quantized_quotient(const OpNode& node) {
  expect_bytes(node);
  const Grid a = node.grid(0), b = node.grid(1), out = node.result_grid();
  if (b.dtype != a.dtype) fail("the operands' types differ");
  check(not_equal(cast(node[1], DType::I32), b.zero), "a quantised number is divided by zero");
  const FixedFactor factor = FixedFactor::nearest(a.scale / (double{b.scale} * out.scale));
  const auto lowest = static_cast<int32_t>(range_of(a.dtype).low);
  const IntegerRange range = activation_range(node);
  const auto byte = [&](int i) { return cast(node[i], DType::I32) - lowest; };
  return {look_up(cast(byte(0) * 256 + byte(1), DType::U16), out.dtype, [&](int32_t both) -> int64_t {
    const int32_t divisor = both % 256 + lowest - b.zero,
                  dividend = (both / 256 + lowest - a.zero) * (divisor < 0 ? -1 : 1);
    if (divisor == 0) return 0;
    const FixedFactor inverse = reciprocal(std::abs(divisor));
    const int headroom = std::countl_zero(static_cast<uint32_t>(dividend < 0 ? ~dividend : dividend)) - 1;
    const int32_t quotient = times(dividend, {inverse.mantissa, headroom});
    return std::clamp(
        int64_t{times(quotient, {factor.mantissa, factor.exponent + inverse.exponent - headroom})} + out.zero,
        range.low, range.high);
  })};
}

Values lower_quantized_squared_difference(const OpNode& node) {
  const Grid out = node.result_grid();
  const auto [a, b, step] = align(node, size_of(out.dtype) == 2 ? 0 : 7);
  const Value difference = value_of(a) - value_of(b);
  return {requantize(difference * difference, onto_result_grid(node, {step * step / out.scale}))};
}

template <CompareFn Fn>
constexpr OpEntry comparison(std::string_view op) {
  const auto quantized = [](N node) -> Values {
    const auto real = [&](int i) {
      return times(centred(node, i) * 256, FixedFactor::nearest(node.grid(i).scale));
    };
    return {compare(Fn, real(0), real(1))};
  };
  return {op, [](N node) { return Values{compare(Fn, node[0], node[1])}; }, quantized};
}

constexpr OpEntry kArithmeticOps[] = {
    {"ADD", [](N n) { return Values{activate(n, n[0] + n[1])}; }, lower_quantized_sum},
    {"SUB", [](N n) { return Values{activate(n, n[0] - n[1])}; }, lower_quantized_sum},
    {"MUL", [](N n) { return Values{activate(n, n[0] * n[1])}; }, lower_quantized_product},
    {"DIV", [](N n) { return Values{activate(n, n[0] / n[1])}; }, lower_quantized_quotient},
    {"SQUARED_DIFFERENCE", "SquaredDifference", lower_quantized_squared_difference},
    {"MAXIMUM", "Maximum", as_stored},
    {"MINIMUM", "Minimum", as_stored},
    {"ADD_N", "AddN"},
    {"FLOOR_DIV", "FloorDiv"},
    {"FLOOR_MOD", "FloorMod"},
    {"POW", "Pow"},
    {"ATAN2", "Atan2"},
    {"LOGICAL_AND", "LogicalAnd"},
    {"LOGICAL_OR", "LogicalOr"},
    {"BITWISE_XOR", "BitwiseXor"},
    {"RIGHT_SHIFT", "RightShift"},
    {"SELECT", "Select", as_stored},
    {"SELECT_V2", "SelectV2", as_stored},
    comparison<CompareFn::Equal>("EQUAL"),
    comparison<CompareFn::NotEqual>("NOT_EQUAL"),
    comparison<CompareFn::Less>("LESS"),
    comparison<CompareFn::LessEqual>("LESS_EQUAL"),
    comparison<CompareFn::Greater>("GREATER"),
    comparison<CompareFn::GreaterEqual>("GREATER_EQUAL"),
};

}  // namespace

OpTable arithmetic_ops() { return kArithmeticOps; }

}  // namespace thaw::tflite
