#include "ir/quantization.h"

#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "ir/build.h"

namespace thaw::ir {
namespace {

// float32 holds every whole number up to this, so sums that stay below it are exact in any order.
constexpr double kExactInFloat = 0x1p24;

Value shift_right(Value x, Value count) { return binary(BinaryFn::ShiftRight, x, count); }

// A scalar for one factor, and otherwise a vector over the channels.
Value for_each_factor(std::span<const FixedFactor> factors, FunctionRef<int64_t(FixedFactor)> number) {
  Shape numbers;
  for (const FixedFactor factor : factors) numbers.push_back(number(factor));
  return numbers.size() == 1 ? index(numbers[0]) : indices(numbers);
}

Value multiply_by_short_mantissa(Value x, std::span<const FixedFactor> factors) {
  const auto mantissa = [](FixedFactor f) {
    return std::min<int64_t>((f.mantissa + (int64_t{1} << 15)) >> 16, INT16_MAX);
  };
  const auto shift = [](FixedFactor f) { return 15 - f.exponent; };
  if (std::ranges::any_of(factors, [&](FixedFactor f) { return shift(f) < 1; }))
    fail("a ratio of scales is too large");
  const Value half = for_each_factor(factors, [&](FixedFactor f) { return int64_t{1} << (shift(f) - 1); });
  return shift_right(x * for_each_factor(factors, mantissa) + half, for_each_factor(factors, shift));
}

// How far an integer may lie from its zero point.
double reach_of(Value integers, Value zero_point) {
  const auto [low, high] = range_of(integers.dtype());
  const Tensor* zero = zero_point.constant();
  if (!zero || zero->size() != 1) return static_cast<double>(high - low);
  return static_cast<double>(std::max(high - to_integers(*zero)[0], to_integers(*zero)[0] - low));
}

// The most that the magnitudes of one result's weights can add up to. Infinite if float32 will not do at all.
double weight_of_a_sum(const Product& product, Value weights, double reach) {
  if (weights.constant()) {
    const Value largest = reduce_all(ReduceFn::Max, reduce(ReduceFn::Sum, abs(weights), product.summed_axes));
    if (largest.constant()) return std::max<double>(largest.constant()->item<float>(), 1);
  }
  // Only a filter that is known to be whole is kept from Winograd's transforms, which round.
  if (product.op.kind() != Kind::MatMul) return INFINITY;
  const int64_t depth = weights.dim(product.summed_axes.at(0));
  return depth == kUnknown ? INFINITY : std::max(static_cast<double>(depth) * reach, 1.0);
}

// Where the sums could pass what float32 holds, x is split into digits, each with a product of its own.
Value exact_sums(FunctionRef<Value(Value)> sums_of, Value x, double reach, double weight) {
  if (reach * weight <= kExactInFloat) return sums_of(x);
  const double base = std::exp2(std::floor(std::log2(kExactInFloat / weight)));
  const Value high = floor(x * (1 / base));
  return exact_sums(sums_of, high, reach / base + 1, weight) * base + sums_of(x - high * base);
}

// `weight` is as above, or is worked out from the weights if it is absent.
Value exact_product(const Product& product, const Values& in, std::optional<double> weight) {
  const DType wide = size_of(in[0].dtype()) == 1 ? DType::I32 : DType::I64;
  const auto centred = [&](int first, DType dtype) {
    return cast(in[first], dtype) - cast(in[first + 1], dtype);
  };
  const auto multiply = [&](Value left, Value right) {
    Values both = {left, right};
    both.insert(both.end(), in.begin() + 4, in.end());
    return cast(ir::apply(product.op, both), wide);
  };
  const Value whole_weights = centred(2, DType::F32);
  if (!weight) weight = weight_of_a_sum(product, whole_weights, reach_of(in[2], in[3]));
  constexpr double kLeastBase = 4;
  if (*weight * kLeastBase > kExactInFloat) return multiply(centred(0, wide), centred(2, wide));
  return exact_sums([&](Value digits) { return multiply(digits, whole_weights); }, centred(0, DType::F32),
                    reach_of(in[0], in[1]), *weight);
}

bool is_plain_layer(const Product& product, Value x, Value weights) {
  if (size_of(x.dtype()) > 1 || size_of(weights.dtype()) > 1) return false;
  if (!weights.constant() || weights.constant()->size() == 0) return false;
  if (const auto* conv = product.op.get_if<Conv>())
    return conv->groups == 1 || (weights.dim(-2) == 1 && weights.dim(-1) == conv->groups);
  return product.op == Op(MatMul{}) && weights.rank() == 2;
}

constexpr int kRequantizationOperands = 5;

Values followed_by(Values operands, const Requantization& how) {
  const Tensor factors =
      how.factors.size() == 1 ? Tensor::scalar(how.factors[0]) : Tensor::vector(how.factors);
  operands.insert(operands.end(), {constant(factors), index(static_cast<int>(how.rounding)),
                                   scalar(how.dtype, static_cast<double>(how.zero)), index(how.range.low),
                                   index(how.range.high)});
  return operands;
}

// One image of one channel.
Value plane_of_ones(Value images, DType dtype) {
  return broadcast(scalar(dtype, 1),
                   make_shape({index(1), shape_of(images, 1, images.rank() - 1), index(1)}));
}

// As weight_of_a_sum, for any values that stored weights of this shape could have.
double greatest_weight(Value weights, Value weight_zero) {
  const int64_t depth = weights.constant()->size() / weights.dim(-1);
  return static_cast<double>(depth) * reach_of(weights, weight_zero);
}

bool is_one_code_of(Value zero_point, DType dtype) {
  if (!zero_point.constant() || zero_point.constant()->size() != 1) return false;
  return integer_of(zero_point) >= range_of(dtype).low && integer_of(zero_point) <= range_of(dtype).high;
}

// The product if x were all ones. It varies by pixel only where a window reaches into the padding.
Value product_of_ones(const Product& product, Value x, Value weights, Value weight_zero) {
  const Value centred = cast(weights, DType::F32) - cast(weight_zero, DType::F32);
  const auto* conv = product.op.get_if<Conv>();
  const bool may_pad =
      conv && (conv->window.same ? element_count(weights.shape()) > weights.dim(-2) * weights.dim(-1)
                                 : std::ranges::any_of(conv->window.pad_before, std::identity()) ||
                                       std::ranges::any_of(conv->window.pad_after, std::identity()));
  if (!may_pad) return reduce(ReduceFn::Sum, centred, product.summed_axes);
  return apply(*conv,
               {plane_of_ones(x, DType::F32), reduce(ReduceFn::Sum, centred, {weights.rank() - 2}, true)});
}

// Where float32 would not hold the sums, they are int64.
Value rounded_mean(const Pool& pool, Value x) {
  const double largest_sum =
      static_cast<double>(element_count(pool.size)) * static_cast<double>(range_of(x.dtype()).high + 1);
  const DType exact = largest_sum <= kExactInFloat ? DType::F32 : DType::I64;
  const auto total = [&](Value y) {
    return cast(apply(Pool{ReduceFn::Sum, pool.size, pool.window}, {y}), DType::I64);
  };
  const Value sums = total(cast(x, exact)), counts = total(plane_of_ones(x, exact)), half = counts / 2;
  return (sums + select(sums > 0, half, -half)) / counts;
}

}  // namespace

int64_t integer_of(Value constant) { return to_integers(*constant.constant())[0]; }

IntegerRange range_of(DType dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 4) fail("{} is not a quantised type", name_of(dtype));
  const int64_t count = int64_t{1} << (8 * size_of(dtype));
  return is_signed_integer(dtype) ? IntegerRange{-count / 2, count / 2 - 1} : IntegerRange{0, count - 1};
}

Value clamp(Value x, IntegerRange range) {
  return minimum(maximum(x, static_cast<double>(range.low)), static_cast<double>(range.high));
}

Value round_away(Value x) {
  // With 0.5 itself, the sum for the number just below that would round up to 1.
  const double half = x.dtype() == DType::F64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.0F);
  return cast(x + where(x < 0, scalar(x.dtype(), -half), half), DType::I32);
}

Value quantize(Value x, Value scale, Value zero_point) {
  return composite(CompositeFn::Quantize, {x, scale, zero_point}, [](const Values& in) -> Values {
    const DType dtype = in[2].dtype();
    const Value steps = round_away(clamp(in[0] / in[1], {-(1 << 30), 1 << 30}));
    return {cast(clamp(steps + cast(in[2], DType::I32), range_of(dtype)), dtype)};
  })[0];
}

Value real_values(Value integers, Value scale, Value zero_point) {
  return (cast(integers, DType::F32) - cast(zero_point, DType::F32)) * scale;
}

Value dequantize(Value integers, Value scale, Value zero_point) {
  return composite(CompositeFn::Dequantize, {integers, scale, zero_point},
                   [](const Values& in) -> Values { return {real_values(in[0], in[1], in[2])}; })[0];
}

Value integer_layer(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero) {
  const auto* conv = product.op.get_if<Conv>();
  if (!is_plain_layer(product, x, weights) || (conv && conv->groups != 1) ||
      !is_one_code_of(weight_zero, weights.dtype())) {
    return {};
  }
  const double weight = greatest_weight(weights, weight_zero);
  if (weight > kExactInFloat) return {};
  const auto layer = [&](Value zero) {
    return composite(CompositeFn::IntegerLayer, {x, zero, weights, weight_zero},
                     [&](const Values& in) { return Values{exact_product(product, in, weight)}; })[0];
  };
  if (is_one_code_of(x_zero, x.dtype())) return layer(cast(x_zero, x.dtype()));
  return layer(scalar(x.dtype(), 0)) -
         cast(x_zero, DType::I32) * cast(product_of_ones(product, x, weights, weight_zero), DType::I32);
}

Value integer_product(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero) {
  if (const Value sums = integer_layer(product, x, x_zero, weights, weight_zero)) return sums;
  Values operands = {x, x_zero, weights, weight_zero};
  operands.insert(operands.end(), product.other_operands.begin(), product.other_operands.end());
  return composite(CompositeFn::IntegerProduct, operands,
                   [&](const Values& in) { return Values{exact_product(product, in, std::nullopt)}; })[0];
}

FixedFactor FixedFactor::nearest(double factor) {
  if (!(std::abs(factor) < 0x1p30)) fail("a ratio of scales is {}", factor);
  int exponent = 0;
  int64_t mantissa = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? FixedFactor() : FixedFactor{static_cast<int32_t>(mantissa), exponent};
}

Value multiply_rounding_twice(Value x, std::span<const FixedFactor> factors) {
  const auto each = [&](FunctionRef<int64_t(FixedFactor)> number) {
    return for_each_factor(factors, number);
  };
  const auto shift = [](FixedFactor f) { return std::max(-f.exponent, 0); };
  const Value raised =
      each([](FixedFactor f) { return f.mantissa * (int64_t{1} << std::max(f.exponent, 0)); });
  if (std::ranges::any_of(factors, [](FixedFactor f) { return f.exponent > 0; })) {
    // Beyond this the result is far out of any range, and the product would wrap around.
    const Value limit = each([](FixedFactor f) { return int64_t{1} << (31 - std::max(f.exponent, 0)); });
    x = minimum(maximum(x, -limit), limit);
  }
  const Value high = shift_right(x * raised + 0x1p30, index(31));
  if (std::ranges::none_of(factors, shift)) return high;
  Value sign = shift_right(high, index(63));
  if (!std::ranges::all_of(factors, shift)) sign = sign * each([&](FixedFactor f) { return shift(f) > 0; });
  return shift_right(high + sign + each([&](FixedFactor f) { return (int64_t{1} << shift(f)) / 2; }),
                     each(shift));
}

Requantization requantization_of(const Node& composite) {
  const std::span<const Value> last = composite.operands().last(kRequantizationOperands);
  return {to_doubles(*last[0].constant()),
          static_cast<Rounding>(integer_of(last[1])),
          last[2].dtype(),
          integer_of(last[2]),
          {integer_of(last[3]), integer_of(last[4])}};
}

Value requantize(Value sums, const Requantization& how) {
  std::vector<FixedFactor> fixed;
  for (const double factor : how.factors) fixed.push_back(FixedFactor::nearest(factor));
  return composite(CompositeFn::Requantize, followed_by({sums}, how), [&](const Values& in) -> Values {
    const Value scaled = how.rounding == Rounding::Twice
                             ? multiply_rounding_twice(cast(in[0], DType::I64), fixed)
                         : how.rounding == Rounding::Short
                             ? multiply_by_short_mantissa(cast(in[0], DType::I64), fixed)
                             : round_away(clamp(cast(in[0], DType::F64) * in[1], {-(1 << 30), 1 << 30}));
    return {cast(clamp(scaled + cast(in[3], scaled.dtype()), how.range), how.dtype)};
  })[0];
}

Value quantized_layer(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero,
                      Value bias, const Requantization& how) {
  const auto finish = [&](Value sums, Value added) {
    return requantize(sums + cast(added, sums.dtype()), how);
  };
  if (!is_plain_layer(product, x, weights))
    return finish(integer_product(product, x, x_zero, weights, weight_zero), bias);
  const double weight = greatest_weight(weights, weight_zero);
  return composite(
      CompositeFn::QuantizedLayer, followed_by({x, x_zero, weights, weight_zero, bias}, how),
      [&](const Values& in) {
        return Values{finish(exact_product(product, {in.begin(), in.begin() + 4}, weight), in[4])};
      })[0];
}

Value value_of(const Term& term) {
  const FixedFactor factor = FixedFactor::nearest(std::abs(term.factor));
  const Value centred = cast(term.integers, DType::I64) - static_cast<double>(term.zero);
  const Value scaled = multiply_rounding_twice(centred * std::exp2(term.bits), {&factor, 1});
  return term.factor < 0 ? -scaled : scaled;
}

Value quantized_sum(const Term& a, const Term& b, const Requantization& how) {
  Values operands;
  for (const Term& term : {a, b}) {
    operands.insert(operands.end(),
                    {term.integers, index(term.zero), index(term.bits), scalar(DType::F64, term.factor)});
  }
  return composite(CompositeFn::QuantizedSum, followed_by(operands, how), [&](const Values& in) {
    return Values{requantize(
        value_of({in[0], a.zero, a.bits, a.factor}) + value_of({in[4], b.zero, b.bits, b.factor}), how)};
  })[0];
}

Term term_of(const Node& sum, int index) {
  const std::span<const Value> parts = sum.operands().subspan(4 * index);
  return {parts[0], integer_of(parts[1]), static_cast<int>(integer_of(parts[2])),
          parts[3].constant()->item<double>()};
}

Value quantized_product(Value a, int64_t a_zero, Value b, int64_t b_zero, const Requantization& how) {
  const Values operands = followed_by({a, index(a_zero), b, index(b_zero)}, how);
  return composite(CompositeFn::QuantizedProduct, operands, [&](const Values& in) {
    return Values{requantize((cast(in[0], DType::I64) - in[1]) * (cast(in[2], DType::I64) - in[3]), how)};
  })[0];
}

Value look_up(Value x, Value table) {
  return composite(CompositeFn::LookUp, {x, table}, [](const Values& in) {
    return Values{gather(in[1], cast(in[0], DType::I32) - static_cast<double>(range_of(in[0].dtype()).low))};
  })[0];
}

Value quantized_pool(const Pool& pool, Value x, IntegerRange range) {
  return composite(
      CompositeFn::QuantizedPool, {x, index(range.low), index(range.high)}, [&](const Values& in) {
        const Value pooled =
            pool.fn == ReduceFn::Max ? apply(pool, {cast(in[0], DType::F32)}) : rounded_mean(pool, in[0]);
        return Values{cast(cast(clamp(pooled, range), DType::I32), x.dtype())};
      })[0];
}

}  // namespace thaw::ir
