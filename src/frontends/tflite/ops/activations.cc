// Functions of one operand, and changes of type. With 8 or 16 bits, each is a table.

#include <cmath>
#include <numbers>

#include "frontends/tflite/integers.h"

namespace thaw::tflite {
namespace {

using namespace ir;
using N = const OpNode&;

// `function` takes the input less its zero point, and gives the result less its own.
Values tabulate(const OpNode& node, FunctionRef<int64_t(int32_t)> function) {
  const Grid in = node.grid(0), out = node.result_grid();
  return {look_up(node[0], out.dtype, [&](int32_t x) { return function(x - in.zero) + out.zero; })};
}

int64_t whole_steps(float steps) { return static_cast<int64_t>(std::fmin(std::fmax(steps, -1e9F), 1e9F)); }

Values tabulate_real(const OpNode& node, FunctionRef<float(float)> function) {
  expect_bytes(node);
  const float scale = node.grid(0).scale, inverse = 1 / node.result_grid().scale;
  return tabulate(node, [&](int32_t x) {
    return whole_steps(std::round(function(scale * static_cast<float>(x)) * inverse));
  });
}

FixedFactor ratio_of_scales(const OpNode& node, float slope = 1) {
  return FixedFactor::nearest(double{node.grid(0).scale} * slope / node.result_grid().scale);
}

std::pair<float, float> relu_bounds(const OpNode& node) {
  const std::string& op = node.op();
  return {op == "RELU_N1_TO_1" ? -1 : 0, op == "RELU" ? INFINITY : op == "RELU6" ? 6 : 1};
}

Values lower_relu(const OpNode& node) {
  const auto [low, high] = relu_bounds(node);
  const Value y = maximum(node[0], low);
  return {high < INFINITY ? minimum(y, high) : y};
}

Values lower_quantized_relu(const OpNode& node) {
  const Grid out = node.result_grid();
  const int32_t low = out.nearest(relu_bounds(node).first) - out.zero,
                high = out.nearest(relu_bounds(node).second) - out.zero;
  return tabulate(node, [=, factor = ratio_of_scales(node)](int32_t x) {
    return std::clamp(times(x, factor), low, high);
  });
}

Values lower_quantized_leaky_relu(const OpNode& node) {
  const FixedFactor above = ratio_of_scales(node), below = ratio_of_scales(node, node.real("alpha"));
  return tabulate(node, [&](int32_t x) { return times(x, x >= 0 ? above : below); });
}

// Choosing the factor first makes it one pass.
Values lower_prelu(const OpNode& node) { return {node[0] * where(node[0] >= 0, 1, node[1])}; }

Values lower_quantized_prelu(const OpNode& node) {
  const Grid out = node.result_grid();
  const Value x = centred(node, 0);
  const Value y = select(x >= 0, times(x, ratio_of_scales(node)),
                         times(x * centred(node, 1), ratio_of_scales(node, node.grid(1).scale)));
  return {cast(clamp(y + out.zero, range_of(out.dtype)), out.dtype)};
}

Values lower_hard_swish(const OpNode& node) {
  return {node[0] * minimum(maximum(node[0] + 3, 0.0), 6) * (1.0 / 6)};
}

Values lower_quantized_hard_swish(const OpNode& node) {
  expect_bytes(node);
  return tabulate(node,
                  [&](int32_t x) { return hard_swish(x, node.grid(0).scale, node.result_grid().scale); });
}

constexpr float kGeluSlope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>,
                kGeluCubic = 0.044715F;
constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;

Values lower_gelu(const OpNode& node) {
  const Value x = node[0];
  if (node.flag("approximate")) return {x * 0.5 * (tanh((x + x * x * x * kGeluCubic) * kGeluSlope) + 1)};
  return {x * 0.5 * unary(UnaryFn::Erfc, -x * kRootOfHalf)};
}

Values lower_quantized_gelu(const OpNode& node) {
  return tabulate_real(node, [approximates = node.flag("approximate")](float x) {
    return 0.5F * x *
           (approximates ? 1 + std::tanh(kGeluSlope * (x + kGeluCubic * x * x * x))
                         : std::erfc(-x * kRootOfHalf));
  });
}

Values lower_quantized_abs(const OpNode& node) {
  return tabulate(node, [factor = ratio_of_scales(node)](int32_t x) { return times(std::abs(x), factor); });
}

void expect_no_negatives(const OpNode& node) {
  check(cast(node[0], DType::I32) >= node.grid(0).zero, "a quantised root is taken of a negative number");
}

Values lower_quantized_sqrt(const OpNode& node) {
  expect_no_negatives(node);
  const float scale = node.grid(0).scale, result_scale = node.result_grid().scale;
  return tabulate(
      node, [&](int32_t x) { return whole_steps(std::sqrt(scale * static_cast<float>(x)) / result_scale); });
}

Values lower_quantized_rsqrt(const OpNode& node) {
  constexpr int kFractionBits = 20;
  expect_bytes(node);
  expect_no_negatives(node);
  const FixedFactor factor =
      FixedFactor::nearest(1.0 / (std::sqrt(node.grid(0).scale) * node.result_grid().scale));
  return tabulate(node, [&](int32_t x) {
    if (x <= 0) return INT32_MAX;
    const FixedFactor root = inverse_square_root(x);
    return times(times(1, {root.mantissa, root.exponent + kFractionBits}),
                 {factor.mantissa, factor.exponent - kFractionBits});
  });
}

// For an export, where the result is quantised afterwards, and for float16.
Values lower_to_float(const OpNode& node) {
  const Value x = real_input(node, 0);
  if (!is_float(x.dtype())) fail("the input is neither quantised nor of a floating type");
  return {cast(x, DType::F32)};
}

Values lower_quantize(const OpNode& node) {
  if (is_float(node[0].dtype()))
    return {with_quantization(quantize, cast(node[0], DType::F32), node.result_info())};
  return tabulate(node, [factor = ratio_of_scales(node)](int32_t x) { return times(x, factor); });
}

constexpr OpEntry kActivationOps[] = {
    {"RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1", lower_relu, lower_quantized_relu},
    {"LEAKY_RELU", "LeakyRelu", lower_quantized_leaky_relu},
    {"PRELU", lower_prelu, lower_quantized_prelu},
    {"HARD_SWISH", lower_hard_swish, lower_quantized_hard_swish},
    {"GELU", lower_gelu, lower_quantized_gelu},
    {"ELU", "Elu", [](N n) { return tabulate_real(n, [](float x) { return x < 0 ? std::expm1(x) : x; }); }},
    {"LOGISTIC", "Sigmoid",
     [](N n) { return tabulate_real(n, [](float x) { return 1 / (1 + std::exp(-x)); }); }},
    {"TANH", "Tanh", [](N n) { return tabulate_real(n, [](float x) { return std::tanh(x); }); }},
    {"EXP", "Exp", [](N n) { return tabulate_real(n, [](float x) { return std::exp(x); }); }},
    {"LOG", "Log",
     [](N n) { return tabulate_real(n, [](float x) { return x > 0 ? std::log(x) : -INFINITY; }); }},
    {"ABS", "Abs", lower_quantized_abs},
    {"SQRT", "Sqrt", lower_quantized_sqrt},
    {"RSQRT", "Rsqrt", lower_quantized_rsqrt},
    {"SIN", "Sin"},
    {"COS", "Cos"},
    {"NEG", "Neg"},
    {"SIGN", "Sign"},
    {"SQUARE", "Square"},
    {"FLOOR", "Floor"},
    {"CEIL", "Ceil"},
    {"ROUND", "Round"},
    {"LOGICAL_NOT", "LogicalNot"},
    {"REAL", "Real"},
    {"IMAG", "Imag"},
    {"COMPLEX_ABS", "ComplexAbs"},
    {"BUCKETIZE", "Bucketize"},
    {"CAST", [](N n) { return Values{cast(n[0], n.result_dtype())}; }, as_stored},
    {"BITCAST", [](N n) { return Values{bitcast(n[0], n.result_dtype())}; }, as_stored},
    {"QUANTIZE", lower_to_float, lower_quantize},
    {"DEQUANTIZE", lower_to_float, lower_to_float},
    {"FAKE_QUANT", "FakeQuantWithMinMaxArgs"},
};

}  // namespace

OpTable activation_ops() { return kActivationOps; }

}  // namespace thaw::tflite
