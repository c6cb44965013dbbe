// Functions of one operand, and changes of type. With 8 or 16 bits, each is a table.

#include <cmath>
#include <numbers>

#include "frontends/tflite/integers.h"
#include "ir/composites.h"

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

Values lower_prelu(const OpNode& node) { return {select(node[0] >= 0, node[0], node[0] * node[1])}; }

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

Values lower_softmax(const OpNode& node) {
  return {softmax(node.real("beta") == 1 ? node[0] : node[0] * node.real("beta"))};
}

// The exponents have 26 bits after the point, the powers 31, and their sum 19.
Values lower_quantized_softmax(const OpNode& node) {
  expect_bytes(node);
  const double step = std::min(double{node.real("beta")} * node.grid(0).scale * 0x1p26, 0x1p31 - 1);
  if (!(step >= 1)) unsupported("beta times the input's scale must be at least 2^-26");
  FixedFactor factor = FixedFactor::nearest(step / 4);
  factor.exponent += 2;
  std::vector<int32_t> powers(256);  // By the distance from the row's largest element.
  for (int64_t distance = 0; distance < std::ssize(powers) && distance << factor.exponent <= 31 << 26;
       ++distance)
    powers[distance] = exp_of_negative(times(-distance, factor));

  const DType dtype = node.result_grid().dtype;
  const int bits = 8 * static_cast<int>(size_of(dtype));
  return {map_rows(
      "quantized_softmax", node[0], dtype, [=, lowest = range_of(dtype).low](std::span<int32_t> row) {
        const int32_t largest = std::ranges::max(row);
        int64_t sum = 0;
        for (int32_t& x : row) sum += rounded_shift(x = powers[largest - x], 12);
        const FixedFactor share = reciprocal(static_cast<int32_t>(std::min<int64_t>(sum, INT32_MAX)));
        for (int32_t& x : row)
          x = times(x, {share.mantissa, share.exponent + bits - 12}) + static_cast<int32_t>(lowest);
      })};
}

Values lower_l2_normalization(const OpNode& node) {
  return {node[0] / maximum(sqrt(reduce(ReduceFn::Sum, node[0] * node[0], {-1}, true)), 1e-6)};
}

// The result's scale is always 1/128.
Values lower_quantized_l2_normalization(const OpNode& node) {
  expect_bytes(node);
  const Grid in = node.grid(0);
  return {map_rows("quantized_l2_normalization", node[0], in.dtype, [in](std::span<int32_t> row) {
    int64_t squares = 0;
    for (int32_t& x : row) {
      x -= in.zero;
      squares += int64_t{x} * x;
    }
    const FixedFactor root = inverse_square_root(static_cast<int32_t>(std::min<int64_t>(squares, INT32_MAX)));
    for (int32_t& x : row)
      x = in.dtype == DType::U8 ? 128 + times(int64_t{128} * x, root)
                                : times(x, {root.mantissa, root.exponent + 7});
  })};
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
    {"SOFTMAX", lower_softmax, lower_quantized_softmax},
    {"LOG_SOFTMAX", "LogSoftmax"},
    {"L2_NORMALIZATION", lower_l2_normalization, lower_quantized_l2_normalization},
    {"CAST", [](N n) { return Values{cast(n[0], n.result_dtype())}; }, as_stored},
    {"BITCAST", [](N n) { return Values{bitcast(n[0], n.result_dtype())}; }, as_stored},
    {"QUANTIZE", lower_to_float, lower_quantize},
    {"DEQUANTIZE", lower_to_float, lower_to_float},
    {"FAKE_QUANT", "FakeQuantWithMinMaxArgs"},
};

}  // namespace

OpTable activation_ops() { return kActivationOps; }

}  // namespace thaw::tflite
