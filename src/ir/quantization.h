#pragma once

// Arithmetic on integers that stand for scale * (integer - zero point). Each composite's definition is exact,
// and is made of ops that have fast kernels. Its settings are constant operands, which broadcast.

#include <span>

#include "ir/graph.h"

namespace thaw::ir {

struct IntegerRange {
  int64_t low, high;
};

// A composite's setting.
int64_t integer_of(Value constant);

// Of a type of at most 32 bits.
IntegerRange range_of(DType dtype);

Value clamp(Value x, IntegerRange range);

// The nearest int32, with ties away from zero.
Value round_away(Value x);

// (float32 x, scale, zero point) -> the nearest integers of the zero point's dtype, with ties away from zero.
Value quantize(Value x, Value scale, Value zero_point);

// (integers, scale, zero point) -> float32. It is never folded, so that stored weights stay small in an
// export.
Value dequantize(Value integers, Value scale, Value zero_point);
Value real_values(Value integers, Value scale, Value zero_point);  // Its definition.

// A MatMul, Conv or ConvTranspose of an input and weights.
struct Product {
  Op op;
  std::vector<int> summed_axes;  // Of the weights.
  Values other_operands = {};
};

// (x, its zero point, weights, theirs, other operands...) -> the product of the differences: int32 for 8-bit
// x, and int64 for a wider one.
Value integer_product(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero);

// The same for a dense layer or an ungrouped convolution of 8-bit numbers with stored weights, and otherwise
// nothing. x's zero point may be any integers that are the same throughout an image or a row. Those of the
// composite are constants.
Value integer_layer(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero);

// mantissa * 2^(exponent - 31).
struct FixedFactor {
  static FixedFactor nearest(double factor);  // Throws if it is 2^30 or more, or not a number.

  int32_t mantissa = 0;
  int exponent = 0;
};

// int64 x, within the range of int32, times one factor or one for each channel. The product with the mantissa
// is rounded with ties up, and its quotient by a power of two with ties away from zero.
Value multiply_rounding_twice(Value x, std::span<const FixedFactor> factors);

enum class Rounding : uint8_t {
  Twice,   // As above.
  Short,   // Once, with ties up, after the mantissa is rounded to 15 bits to leave room for wide sums.
  Double,  // Once, with ties away from zero, of the product in float64.
};

// From sums to sums * factors + zero, within the range.
struct Requantization {
  std::vector<double> factors;  // One, or one for each channel.
  Rounding rounding;
  DType dtype;
  int64_t zero;
  IntegerRange range;
};

// It makes the last operands of the composites that take one.
Requantization requantization_of(const Node& composite);

// (sums, requantization) -> integers.
Value requantize(Value sums, const Requantization& how);

// (x, its zero point, weights, theirs, bias, requantization) -> the integer product plus the bias,
// requantised. It is one composite only for a convolution or a dense layer of 8-bit numbers, with stored
// weights.
Value quantized_layer(const Product& product, Value x, Value x_zero, Value weights, Value weight_zero,
                      Value bias, const Requantization& how);

// (integers - zero) * 2^bits * factor.
struct Term {
  Value integers;
  int64_t zero;
  int bits;
  double factor;
};

// As int64. Its magnitude is rounded twice.
Value value_of(const Term& term);

// (each term's four parts, requantization) -> their sum, requantised.
Value quantized_sum(const Term& a, const Term& b, const Requantization& how);
Term term_of(const Node& sum, int index);

// (a, its zero point, b, its, requantization) -> the product of the differences, requantised. It broadcasts.
Value quantized_product(Value a, int64_t a_zero, Value b, int64_t b_zero, const Requantization& how);

// (x, table) -> x's entries in a table for all the integers of its dtype, from the lowest.
Value look_up(Value x, Value table);

// (x, low, high) -> the maximum of the stored integers, or their mean with ties away from zero, within the
// range.
Value quantized_pool(const Pool& pool, Value x, IntegerRange range);

}  // namespace thaw::ir
