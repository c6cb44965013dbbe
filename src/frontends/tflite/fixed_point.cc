#include "frontends/tflite/fixed_point.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <bit>

#include "base/error.h"

namespace thaw::tflite {
namespace {

// Numbers with so many bits before the point.
template <int IntegerBits>
using Fixed32 = gemmlowp::FixedPoint<int32_t, IntegerBits>;
template <int IntegerBits>
using Fixed16 = gemmlowp::FixedPoint<int16_t, IntegerBits>;

constexpr int32_t kFixedRootOfHalf = 1518500250;

template <class T>
T saturated_shift(int64_t x, int left) {
  return static_cast<T>(std::clamp<int64_t>(x * (int64_t{1} << left), std::numeric_limits<T>::min(),
                                            std::numeric_limits<T>::max()));
}

int16_t times_short_mantissa(int16_t x, FixedFactor factor) {
  const auto mantissa = saturated_shift<int16_t>((factor.mantissa + (int64_t{1} << 15)) >> 16, 0);
  return gemmlowp::SaturatingRoundingDoublingHighMul(x, mantissa);
}

template <int IntegerBits>
int16_t tanh_from(int16_t x) {
  return gemmlowp::tanh(Fixed16<IntegerBits>::FromRaw(x)).raw();
}

}  // namespace

int32_t times(int64_t x, FixedFactor factor) {
  const auto raised =
      saturated_shift<int32_t>(saturated_shift<int32_t>(x, 0), std::clamp(factor.exponent, 0, 31));
  return rounded_shift(gemmlowp::SaturatingRoundingDoublingHighMul(raised, factor.mantissa),
                       std::max(-factor.exponent, 0));
}

int32_t rounded_shift(int32_t x, int shift) {
  return shift > 31 ? 0 : gemmlowp::RoundingDivideByPOT(x, shift);
}

// Five steps of Newton's method from 1, on x brought into [1/4, 1) by a power of four.
FixedFactor inverse_square_root(int32_t x) {
  if (x <= 1) return {INT32_MAX, 0};
  int exponent = -11;
  for (; x >= 1 << 29; --exponent) x /= 4;
  for (; x < 1 << 27; ++exponent) x *= 4;
  const auto half_x = gemmlowp::SaturatingRoundingMultiplyByPOT<-1>(Fixed32<3>::FromRaw(x / 2));
  const auto three_halves = Fixed32<3>::FromRaw(3 << 27);
  auto root = Fixed32<3>::One();
  for (int step = 0; step < 5; ++step)
    root = gemmlowp::Rescale<3>(three_halves * root - half_x * gemmlowp::Rescale<3>(root * root * root));
  const int32_t mantissa = (root * Fixed32<0>::FromRaw(kFixedRootOfHalf)).raw();
  return {saturated_shift<int32_t>(mantissa, std::max(exponent, 0)), std::min(exponent, 0)};
}

FixedFactor reciprocal(int32_t x) {
  const int zeros = std::countl_zero(static_cast<uint32_t>(x));
  const auto fraction = static_cast<int32_t>((static_cast<uint32_t>(x) << zeros) & INT32_MAX);
  return {gemmlowp::one_over_one_plus_x_for_x_in_0_1(Fixed32<0>::FromRaw(fraction)).raw(), zeros - 31};
}

int32_t exp_of_negative(int32_t x) { return gemmlowp::exp_on_negative_values(Fixed32<5>::FromRaw(x)).raw(); }

// x is r * 2^k, where k is an odd number of quarters and r is near c = 2^(-1/4). The logarithm of r / c is a
// rational function of their difference.
int32_t log_of_sum(int32_t x) {
  const auto fraction = Fixed32<0>::FromRaw;
  const auto centre = fraction(1805811301), log_of_2 = fraction(1488522236);
  const int shift = std::countl_zero(static_cast<uint32_t>(x)) - 1;
  const auto whole = fraction(x << shift), lowered = whole * fraction(kFixedRootOfHalf);
  const bool is_low = lowered.raw() < 1 << 30;
  const auto r = is_low ? lowered + lowered : whole;
  const auto k = Fixed32<6>::FromRaw((4 * (12 - shift) - (is_low ? 3 : 1)) * (1 << 23));

  const auto mean = gemmlowp::RoundingHalfSum(r, centre), q = (r - centre) + (r - centre), square = q * q;
  const auto numerator = q * r + q * square * fraction(117049297);
  const auto denominator_less_1 =
      mean * (fraction(1057819769) + q + fraction(127690142) * square) + fraction(638450708) * q;
  const auto rest =
      gemmlowp::Rescale<6>(numerator) * gemmlowp::one_over_one_plus_x_for_x_in_0_1(denominator_less_1);
  return std::max(gemmlowp::Rescale<5>(k * log_of_2 + rest).raw(), 0);
}

int16_t logistic_16(int16_t x) { return gemmlowp::logistic(Fixed16<3>::FromRaw(x)).raw(); }

int16_t tanh_16(int16_t x, int integer_bits) {
  static constexpr int16_t (*kByBits[])(int16_t) = {tanh_from<0>, tanh_from<1>, tanh_from<2>, tanh_from<3>,
                                                    tanh_from<4>, tanh_from<5>, tanh_from<6>};
  if (integer_bits < 0 || integer_bits >= std::ssize(kByBits))
    unsupported("a cell with {} integer bits is not supported", integer_bits);
  return kByBits[integer_bits](x);
}

int32_t hard_swish(int32_t x, float scale, float result_scale) {
  const auto fine = static_cast<int16_t>(x * 128);
  const float fine_scale = scale / 128;
  const FixedFactor to_result = FixedFactor::nearest(fine_scale / result_scale),
                    to_gate = FixedFactor::nearest(fine_scale / (3.0F / 32768));
  if (to_result.exponent > 0) unsupported("the result's scale is under 1/128 of the input's");

  // The gate saturates at -3 and 3. The last doubling comes after the product, so that it alone decides that.
  const int up = std::max(to_gate.exponent, 0), last = std::min(up, 1);
  const int16_t signed_gate = saturated_shift<int16_t>(
      times_short_mantissa(saturated_shift<int16_t>(fine, up - last), to_gate), last);
  const int32_t gate = (rounded_shift(signed_gate, up - to_gate.exponent) + 32768) / 2;
  return rounded_shift(gate * times_short_mantissa(fine, to_result) / 32768, -to_result.exponent);
}

}  // namespace thaw::tflite
