#pragma once

// The dtypes, and the core's scalar functions as src/reference defines them.

#include "hardware.cuh"

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

template <class To, class From>
DEVICE To bit_cast(From from) {
  To to{};
  memcpy(&to, &from, sizeof(From));
  return to;
}

struct float16 {
  float16() = default;
  DEVICE explicit float16(float x) : bits(to_half_bits(x)) {}
  DEVICE operator float() const { return from_half_bits(bits); }
  uint16 bits;
};

struct bfloat16 {
  bfloat16() = default;
  DEVICE explicit bfloat16(float x) {
    const uint32 wide = bit_cast<uint32>(x);
    bits = x != x ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  DEVICE operator float() const { return bit_cast<float>(uint32(bits) << 16); }
  uint16 bits;
};

// NVRTC has no standard library.
template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Either = typename Choice<kFirst, A, B>::Type;

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;
template <class T>
constexpr bool kIsHalf = kIsSame<T, float16> || kIsSame<T, bfloat16>;
template <class T>
constexpr bool kIsFloat = kIsHalf<T> || kIsSame<T, float> || kIsSame<T, double>;
template <class T>
constexpr bool kIsSigned = kIsSame<T, int8> || kIsSame<T, int16> || kIsSame<T, int32> || kIsSame<T, int64>;

// What arithmetic on T is done in, and the same with integers that wrap around.
template <class T>
using Working = Either<kIsHalf<T>, float, Either<(sizeof(T) < 4), int32, T>>;
template <class T>
using Wrapping = Either<kIsFloat<T>, Working<T>, Either<sizeof(T) == 8, uint64, uint32>>;

template <class T>
DEVICE T least(T a, T b) {
  return b < a ? b : a;
}
template <class T>
DEVICE T clamp(T x, T low, T high) {
  return x < low ? low : least(x, high);
}
DEVICE constexpr uint32 ceil_div(uint32 a, uint32 b) { return (a + b - 1) / b; }

// The infinity or the integer at one end of a type.
template <class T>
DEVICE T extreme(bool is_highest) {
  if constexpr (kIsFloat<T>) {
    return T(bit_cast<float>(is_highest ? 0x7f800000U : 0xff800000U));
  } else if constexpr (kIsSame<T, bool>) {
    return is_highest;
  } else {
    const uint64 highest = ~0ULL >> (64 - 8 * sizeof(T) + kIsSigned<T>);
    return T(is_highest ? highest : ~highest);
  }
}

template <class To, class From>
DEVICE To cast(From from) {
  const Working<From> x = from;
  if constexpr (kIsHalf<To>) {
    return To(float(x));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kIsSame<To, bool>) {
    // What does not fit becomes the lowest integer, as on x86.
    if (kIsSame<To, uint64> && x >= 0x1p63F && x < 0x1p64F) return To(x);
    using Wide = Either<sizeof(To) == 8 || kIsSame<To, uint32>, int64, int32>;
    const Wide lowest = extreme<Wide>(false);
    return To(x >= Working<From>(lowest) && x < -Working<From>(lowest) ? Wide(x) : lowest);
  } else {
    return To(x);
  }
}

template <class T>
DEVICE T multiply_add(T a, T b, T c) {
  if constexpr (kIsFloat<T>) return fma(a, b, c);
  return a * b + c;
}

#define UNARY(name, of_float, of_integer) \
  template <class T>                      \
  DEVICE T op_##name(T operand) {         \
    using W = Working<T>;                 \
    const W x = operand;                  \
    if constexpr (kIsFloat<T>) {          \
      return T(of_float);                 \
    } else {                              \
      return T(of_integer);               \
    }                                     \
  }
#define ANALYTIC(name) UNARY(name, name(x), x)

// clang-format off
UNARY(neg, -x, 0 - Wrapping<T>(x))
UNARY(abs, fabs(x), (kIsSigned<T> && x < 1 ? 0 - Wrapping<T>(x) : x))
UNARY(sign, x != x ? x : W((x > 0) - (x < 0)), x > 0 ? 1 : x == 0 ? 0 : -1)
UNARY(not, x, (kIsSame<T, bool> ? !x : ~x))
UNARY(popcount, x, count_bits(uint64(x) << (64 - 8 * sizeof(T))))
UNARY(round, rint(x), x)
UNARY(rsqrt, 1 / sqrt(x), x)
UNARY(sigmoid, 1 / (1 + exp(-x)), x)
UNARY(softplus, (x < 0 ? 0 : x) + log1p(exp(-fabs(x))), x)
ANALYTIC(floor) ANALYTIC(ceil) ANALYTIC(sqrt) ANALYTIC(exp) ANALYTIC(expm1) ANALYTIC(log) ANALYTIC(log1p)
ANALYTIC(erf) ANALYTIC(erfc) ANALYTIC(sin) ANALYTIC(cos) ANALYTIC(tan) ANALYTIC(asin) ANALYTIC(acos)
ANALYTIC(atan) ANALYTIC(sinh) ANALYTIC(cosh) ANALYTIC(tanh) ANALYTIC(asinh) ANALYTIC(acosh) ANALYTIC(atanh)
    // clang-format on

    // Dividing by zero is reported by the caller.
    template <class W>
    DEVICE W truncated_quotient(W a, W b) {
  return b == 0 || (kIsSigned<W> && b == W(-1)) ? W(0 - Wrapping<W>(a)) : a / b;
}
template <class W>
DEVICE W truncated_rest(W a, W b) {
  return b == 0 || (kIsSigned<W> && b == W(-1)) ? 0 : a % b;
}
template <class W>
DEVICE bool is_rounded_up(W rest, W b) {
  return rest != 0 && (rest > 0) != (b > 0);
}
template <class W>
DEVICE W floored(W rest, W b) {
  return is_rounded_up(rest, b) ? rest + b : rest;
}

template <class W>
DEVICE W integer_power(W base, W exponent) {
  Wrapping<W> result = 1;
  for (Wrapping<W> factor = base; exponent > 0; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return result;
}

#define BINARY(name, of_floats, of_integers) \
  template <class T>                         \
  DEVICE T op_##name(T left, T right) {      \
    using W = Working<T>;                    \
    const W a = left, b = right;             \
    if constexpr (kIsFloat<T>) {             \
      return T(of_floats);                   \
    } else {                                 \
      return T(of_integers);                 \
    }                                        \
  }
#define ARITHMETIC(name, sign) BINARY(name, a sign b, Wrapping<T>(a) sign Wrapping<T>(b))

// clang-format off
ARITHMETIC(add, +) ARITHMETIC(sub, -) ARITHMETIC(mul, *)
BINARY(div, a / b, truncated_quotient(a, b))
BINARY(floor_div, floor(a / b), truncated_quotient(a, b) - is_rounded_up(truncated_rest(a, b), b))
BINARY(mod, fmod(a, b), truncated_rest(a, b))
BINARY(floor_mod, floored(fmod(a, b), b), floored(truncated_rest(a, b), b))
BINARY(pow, b == 2 ? a * a : pow(a, b), integer_power(a, b))
BINARY(min, b < a || b != b ? b : a, b < a ? b : a)
BINARY(max, b > a || b != b ? b : a, b > a ? b : a)
BINARY(atan2, atan2(a, b), a)
BINARY(and, a, a & b) BINARY(or, a, a | b) BINARY(xor, a, a ^ b)
BINARY(shift_left, a, Wrapping<T>(a) << clamp<W>(b, 0, 8 * sizeof(T) - 1))
BINARY(shift_right, a, a >> clamp<W>(b, 0, 8 * sizeof(T) - 1))
    // clang-format on
