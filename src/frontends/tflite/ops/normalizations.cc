// Softmax and its kin, over the last axis.

#include "frontends/tflite/integers.h"
#include "ir/composites.h"

namespace thaw::tflite {
namespace {

using namespace ir;

// A quantised softmax's exponentials, by an element's distance from the largest of its row. Exponents have 26
// bits after the point, powers 31, and their sum 19.
struct Exponentials {
  explicit Exponentials(double scale) {
    const double step = std::min(scale * 0x1p26, 0x1p31 - 1);
    if (!(step >= 1)) unsupported("beta times the input's scale must be at least 2^-26");
    FixedFactor factor = FixedFactor::nearest(step / 4);
    factor.exponent += 2;
    for (int64_t distance = 0; distance < 256; ++distance) {
      const bool is_in_range = distance << factor.exponent <= 31 << 26;
      exponents.push_back(is_in_range ? times(-distance, factor) : INT32_MIN);
      powers.push_back(is_in_range ? exp_of_negative(exponents.back()) : 0);
    }
  }

  // Replaces each element by its distance.
  int32_t sum_over(std::span<int32_t> row) const {
    int64_t sum = 0;
    for (const int32_t largest = std::ranges::max(row); int32_t& x : row) {
      x = largest - x;
      sum += rounded_shift(powers[x], 12);
    }
    return static_cast<int32_t>(std::min<int64_t>(sum, INT32_MAX));
  }

  std::vector<int32_t> exponents, powers;
};

Values lower_softmax(const OpNode& node) {
  return {softmax(node.real("beta") == 1 ? node[0] : node[0] * node.real("beta"))};
}

// The result's grid always spans [0, 1).
Values lower_quantized_softmax(const OpNode& node) {
  expect_bytes(node);
  const Exponentials table(double{node.real("beta")} * node.grid(0).scale);
  const DType dtype = node.result_grid().dtype;
  const int bits = 8 * static_cast<int>(size_of(dtype));
  const auto lowest = static_cast<int32_t>(range_of(dtype).low);
  return {map_rows("quantized_softmax", node[0], dtype, [=](std::span<int32_t> row) {
    const FixedFactor share = reciprocal(table.sum_over(row));
    for (int32_t& x : row) x = times(table.powers[x], {share.mantissa, share.exponent + bits - 12}) + lowest;
  })};
}

// The result's grid always spans (-16, 0].
Values lower_quantized_log_softmax(const OpNode& node) {
  expect_bytes(node);
  const Grid in = node.grid(0);
  const Exponentials table(in.scale);
  const auto highest = static_cast<int32_t>(range_of(in.dtype).high);
  return {map_rows("quantized_log_softmax", node[0], in.dtype, [=](std::span<int32_t> row) {
    const int32_t total = log_of_sum(table.sum_over(row));
    for (int32_t& x : row)
      x = rounded_shift(std::max(table.exponents[x], INT32_MIN + total) - total, 22) + highest;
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

constexpr OpEntry kNormalizationOps[] = {
    {"SOFTMAX", lower_softmax, lower_quantized_softmax},
    {"LOG_SOFTMAX", "LogSoftmax", lower_quantized_log_softmax},
    {"L2_NORMALIZATION", lower_l2_normalization, lower_quantized_l2_normalization},
};

}  // namespace

OpTable normalization_ops() { return kNormalizationOps; }

}  // namespace thaw::tflite
