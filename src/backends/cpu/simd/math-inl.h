// Elementary functions over the whole range of float32, infinities and NaN included, to a few units in the
// last place. Each polynomial interpolates its function at the Chebyshev points of the stated interval.

#if defined(THAW_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_MATH_INL_H
#undef THAW_SIMD_MATH_INL_H
#else
#define THAW_SIMD_MATH_INL_H
#endif

#include <numbers>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {

// Lowest power first.
template <class... Rest>
HWY_INLINE V polynomial(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// e^x as mantissa * 2^power, for |x| < 150.
struct Exponential {
  using Integers = hn::Vec<hn::RebindToSigned<hn::ScalableTag<float>>>;

  HWY_INLINE explicit Exponential(V x) {
    // Adding this rounds to a whole number, which the low bits then hold.
    const V rounder = splat(0x1.8p23F);
    const V shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
    const V whole = hn::Sub(shifted, rounder);
    biased_power = hn::BitCast(hn::RebindToSigned<hn::ScalableTag<float>>(), shifted);
    // ln 2 comes in two parts, of which the first times the power is exact.
    const V r = hn::MulAdd(whole, splat(2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
    // (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2.
    mantissa = polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665763F, 0.0416665561F, 0.008363178F, 0.00139261817F);
  }

  V mantissa;
  Integers biased_power;  // Plus a multiple of 2^22, which shifting into an exponent drops.
};

HWY_INLINE V power_of_two(Exponential::Integers power) {
  const hn::DFromV<decltype(power)> integers;
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(power, hn::Set(integers, 127))));
}

HWY_INLINE V exp(V x) {
  const Exponential e(at_most(at_least(x, splat(-104)), splat(89)));
  // The whole power of two may be out of range.
  const auto half = hn::ShiftRight<1>(e.biased_power);
  return hn::Mul(hn::Mul(e.mantissa, power_of_two(half)), power_of_two(hn::Sub(e.biased_power, half)));
}

// For x <= 0, or NaN. The power of -88 is the one whose bits make zero.
HWY_INLINE V exp_of_negative(V x) {
  const Exponential e(at_least(x, splat(-88)));
  return hn::Mul(e.mantissa, power_of_two(e.biased_power));
}

// Cheaper than exp(): tiny powers do not matter, and the reciprocals of those past 2^127 are flushed anyway.
HWY_INLINE V one_plus_exp(V x) {
  const Exponential e(at_most(at_least(x, splat(-87)), splat(89)));
  return hn::MulAdd(e.mantissa, power_of_two(e.biased_power), splat(1));
}

// With x = m * 2^e and m near 1, log m = 2 atanh((m - 1) / (m + 1)), whose series converges fast.
HWY_INLINE V log(V x) {
  const hn::RebindToSigned<decltype(d)> integers;
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const auto magnitude = hn::BitCast(integers, hn::Abs(x));
  const auto e = hn::ShiftRight<23>(hn::Sub(magnitude, hn::Set(integers, kRootHalf)));
  const V m = hn::BitCast(d, hn::Sub(magnitude, hn::ShiftLeft<23>(e)));
  const V s = hn::Div(hn::Sub(m, splat(1)), hn::Add(m, splat(1)));
  const V series = hn::Mul(s, polynomial(hn::Mul(s, s), 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  const V regular = hn::MulAdd(hn::ConvertTo(d, e), splat(std::numbers::ln2_v<float>), series);
  // The square root has the logarithm's value at infinity, at NaN and below zero.
  const V special = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(hn::Gt(x, hn::Zero(d)), hn::Lt(x, splat(kInfinity))), regular, special);
}

// log(1 + t) = 2 atanh(t / (t + 2)), and here t <= 1.
HWY_INLINE V softplus(V x) {
  const V t = exp_of_negative(hn::Neg(hn::Abs(x)));
  const V s = hn::Div(t, hn::MulAdd(t, splat(0.5F), splat(1)));
  const V series = polynomial(hn::Mul(s, s), 1.0F, 1.0F / 12, 1.0F / 80, 1.0F / 448, 1.0F / 2304,
                              1.0F / 11264, 1.0F / 53248);
  return hn::MulAdd(s, series, at_least(x, hn::Zero(d)));
}

HWY_INLINE V sigmoid(V x) { return hn::Div(splat(1), one_plus_exp(hn::Neg(x))); }
HWY_INLINE V swish(V x) { return hn::Div(x, one_plus_exp(hn::Neg(x))); }

HWY_INLINE V tanh(V x) {
  const V size = hn::Abs(x);
  const V square = hn::Mul(x, x);
  // (tanh x / x - 1) / x^2 in x^2, for |x| <= 0.625.
  const V near = hn::Mul(x, polynomial(square, 1.0F, -0.333333284F, 0.133327693F, -0.0538509078F,
                                       0.0209971797F, -0.00609671418F));
  const V far = hn::Sub(splat(1), hn::Div(splat(2), one_plus_exp(hn::Add(size, size))));
  return hn::IfThenElse(hn::Lt(size, splat(0.625F)), near, hn::CopySignToAbs(far, x));
}

// erfc of |x|.
HWY_INLINE V upper_tail(V x) {
  x = at_most(hn::Abs(x), splat(10.2F));
  const V t = hn::Div(splat(2), hn::Add(x, splat(2)));
  // erfc(x) e^(x^2) / t in t, for x <= 10.2.
  const V scaled = polynomial(t, 0.282056004F, 0.283050716F, 0.236789227F, 0.235352591F, -0.129949376F,
                              0.486002028F, -0.754414976F, 0.496798724F, -0.153920561F, 0.0182356406F);
  // The exponential would magnify the rounding of x^2, so that is corrected for.
  const V square = hn::Mul(x, x);
  const V rounding = hn::MulSub(x, x, square);
  const V gaussian = exp_of_negative(hn::Neg(square));
  return hn::Mul(hn::NegMulAdd(gaussian, rounding, gaussian), hn::Mul(t, scaled));
}

HWY_INLINE V erfc(V x) {
  const V tail = upper_tail(x);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Sub(splat(2), tail), tail);
}

HWY_INLINE V erf(V x) {
  // erf x / x in x^2, for |x| <= 1.
  const V near = hn::Mul(x, polynomial(hn::Mul(x, x), 1.12837911F, -0.37612626F, 0.112835944F, -0.0268542115F,
                                       0.00518908724F, -0.00080168643F, 7.87587487e-05F));
  const V far = hn::CopySign(hn::Sub(splat(1), upper_tail(x)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(1)), near, far);
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
