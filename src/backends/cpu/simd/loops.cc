// Pointwise ops as plain loops, which the compiler vectorises for each instruction set.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/loops.cc"
#include <hwy/foreach_target.h>

#include <bit>
#include <cmath>

#include "backends/cpu/simd/maps.h"
#include "backends/cpu/simd/scalars.h"
#include "backends/cpu/simd/vector-inl.h"
#include "base/error.h"
#include "base/truncate.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

using ir::BinaryFn;
using ir::CompareFn;
using ir::UnaryFn;
using Flag = uint8_t;  // GCC does not vectorise loads of bool.

template <class In, auto kFn>
void map_one(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  THAW_VECTORIZE for (int64_t i = 0; i < count; ++i) {
    static_cast<decltype(kFn(In{}))*>(out)[i] = kFn(static_cast<const In*>(a)[i]);
  }
}

template <class In, auto kFn>
void map_two(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  THAW_VECTORIZE for (int64_t i = 0; i < count; ++i) {
    static_cast<decltype(kFn(In{}, In{}))*>(out)[i] =
        kFn(static_cast<const In*>(a)[i], static_cast<const In*>(b)[i]);
  }
}

// Unary ops

template <UnaryFn kFn, class T>
HWY_INLINE T apply(T x) {
  using enum UnaryFn;
  constexpr bool kIsFloat = std::is_floating_point_v<T>;
  if constexpr (kFn == Neg) return kIsFloat ? -x : combine<BinaryFn::Sub>(T{0}, x);
  if constexpr (kFn == Abs && kIsFloat) return __builtin_fabs(x);
  if constexpr (kFn == Abs && !kIsFloat) return x < 0 ? apply<Neg>(x) : x;
  if constexpr (kFn == Popcount) return __builtin_popcountll(static_cast<std::make_unsigned_t<T>>(x));
  if constexpr (kFn == Sign) return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
  if constexpr (kFn == Not) return std::is_same_v<T, Flag> ? x == 0 : ~x;
  if constexpr (kFn == Floor) return __builtin_floor(x);
  if constexpr (kFn == Ceil) return __builtin_ceil(x);
  if constexpr (kFn == Round) return kIsFloat ? static_cast<T>(__builtin_rint(x)) : x;
  if constexpr (kFn == Sqrt) return __builtin_sqrt(x);
  if constexpr (kFn == Rsqrt) return 1 / __builtin_sqrt(x);
}

template <class T, UnaryFn... kFns>
MapKernel find_unary(UnaryFn fn) {
  MapKernel found = nullptr;
  ((found = fn == kFns ? map_one<T, apply<kFns, T>> : found), ...);
  return found;
}

// Binary ops

template <BinaryFn kFn, class T>
HWY_INLINE T apply_two(T a, T b) {
  using enum BinaryFn;
  if constexpr (kFn == ShiftLeft || kFn == ShiftRight) {
    constexpr T kLastBit = 8 * sizeof(T) - 1;
    const T count = b < 0 ? 0 : b > kLastBit ? kLastBit : b;
    return kFn == ShiftRight ? a >> count : static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) << count);
  } else if constexpr (std::is_floating_point_v<T> && (kFn == Div || kFn == FloorDiv)) {
    return kFn == Div ? a / b : static_cast<T>(__builtin_floor(a / b));
  } else if constexpr (ir::divides(kFn)) {
    // A double holds the quotient of 32-bit integers closely enough. The lowest integer over -1 wraps.
    const T divisor = b == -1 ? 1 : b;
    T quotient = sizeof(T) == 4 ? static_cast<T>(static_cast<double>(a) / divisor) : a / divisor;
    T rest = a - quotient * divisor;
    if (kFn == FloorDiv || kFn == FloorMod) {
      const T overshot = (rest != 0) & ((a ^ b) < 0) ? -1 : 0;
      quotient += overshot;
      rest += overshot & b;
    }
    return kFn == Mod || kFn == FloorMod ? rest : b == -1 ? apply<UnaryFn::Neg>(a) : quotient;
  } else {
    return combine<kFn>(a, b);
  }
}

template <BinaryFn kFn, class T>
void map_binary(const void* a, const void* b, const void* c, void* out, int64_t count) {
  if constexpr (std::is_integral_v<T> && ir::divides(kFn)) {
    T zeros = 0;
    _Pragma("omp simd reduction(|:zeros)") for (int64_t i = 0; i < count; ++i) {
      zeros |= static_cast<const T*>(b)[i] == 0;
    }
    if (zeros) fail("integer division by zero");
  }
  map_two<T, apply_two<kFn, T>>(a, b, c, out, count);
}

template <class T, BinaryFn... kFns>
MapKernel find_binary(BinaryFn fn) {
  MapKernel found = nullptr;
  ((found = fn == kFns ? map_binary<kFns, T> : found), ...);
  return found;
}

template <class T>
MapKernel find_integer_binary(BinaryFn fn) {
  using enum BinaryFn;
  return find_binary<T, Add, Sub, Mul, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight, Div, FloorDiv, Mod,
                     FloorMod>(fn);
}

// A complex64 is two floats.
template <MapKernel kKernel>
void map_parts(const void* a, const void* b, const void* c, void* out, int64_t count) {
  kKernel(a, b, c, out, 2 * count);
}

void multiply_complex(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  const auto *x = static_cast<const float*>(a), *y = static_cast<const float*>(b);
  THAW_VECTORIZE for (int64_t i = 0; i < count; ++i) {
    const float p = x[2 * i], q = x[2 * i + 1], r = y[2 * i], s = y[2 * i + 1];
    static_cast<float*>(out)[2 * i] = p * r - q * s;
    static_cast<float*>(out)[2 * i + 1] = p * s + q * r;
  }
}

// In doubles, so that no square overflows.
void divide_complex(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  const auto *x = static_cast<const float*>(a), *y = static_cast<const float*>(b);
  THAW_VECTORIZE for (int64_t i = 0; i < count; ++i) {
    const double p = x[2 * i], q = x[2 * i + 1], r = y[2 * i], s = y[2 * i + 1], scale = 1 / (r * r + s * s);
    static_cast<float*>(out)[2 * i] = static_cast<float>((p * r + q * s) * scale);
    static_cast<float*>(out)[2 * i + 1] = static_cast<float>((q * r - p * s) * scale);
  }
}

// Comparisons and selection

template <CompareFn kFn, class T>
HWY_INLINE Flag holds(T a, T b) {
  using enum CompareFn;
  return kFn == Equal ? a == b : kFn == NotEqual ? a != b : kFn == Less ? a < b : a <= b;
}

template <bool kEqual>
void compare_complex(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  const auto *x = static_cast<const float*>(a), *y = static_cast<const float*>(b);
  THAW_VECTORIZE for (int64_t i = 0; i < count; ++i) {
    static_cast<Flag*>(out)[i] = ((x[2 * i] == y[2 * i]) & (x[2 * i + 1] == y[2 * i + 1])) == kEqual;
  }
}

template <MapKernel kKernel>
void swapped(const void* a, const void* b, const void* c, void* out, int64_t count) {
  kKernel(b, a, c, out, count);
}

template <class T>
MapKernel find_comparison(CompareFn fn) {
  using enum CompareFn;
  switch (fn) {
    case Equal: return map_two<T, holds<Equal, T>>;
    case NotEqual: return map_two<T, holds<NotEqual, T>>;
    case Less: return map_two<T, holds<Less, T>>;
    case LessEqual: return map_two<T, holds<LessEqual, T>>;
    case Greater: return swapped<map_two<T, holds<Less, T>>>;
    case GreaterEqual: return swapped<map_two<T, holds<LessEqual, T>>>;
  }
  return nullptr;
}

template <class Word, int kWords = 1>
void select(const void* condition, const void* a, const void* b, void* out, int64_t count) {
  THAW_VECTORIZE for (int64_t i = 0; i < count * kWords; ++i) {
    using Bits [[gnu::may_alias]] = Word;
    const Word if_true = static_cast<const Bits*>(a)[i], if_false = static_cast<const Bits*>(b)[i];
    static_cast<Bits*>(out)[i] = static_cast<const Flag*>(condition)[i / kWords] ? if_true : if_false;
  }
}

// Casts

template <class To, class From>
HWY_INLINE auto cast(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return Flag{x != 0};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

HWY_INLINE float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

HWY_INLINE uint16_t to_bfloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t nearest_even = bits + 0x7FFF + (bits >> 16 & 1),
                 quiet_nan = (bits & 0x80000000) | 0x7FC00000;
  return (x == x ? nearest_even : quiet_nan) >> 16;
}

// Where Highway has no instruction for this, it truncates, and knows no infinity or NaN.
#if HWY_TARGET != HWY_SCALAR
template <class From, class To>
void convert_half(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> halves;
  const auto convert = [&](const From* from, To* to) THAW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<To, float>) {
      hn::StoreU(hn::PromoteTo(d, hn::LoadU(halves, from)), d, to);
    } else {
      hn::StoreU(hn::DemoteTo(halves, hn::LoadU(d, from)), halves, to);
    }
  };
  const auto* from = static_cast<const From*>(a);
  auto* to = static_cast<To*>(out);
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes) convert(from, to);
  if (count == 0) return;
  From last[kLanes] = {};
  To converted[kLanes];
  std::copy_n(from, count, last);
  convert(last, converted);
  std::copy_n(converted, count, to);
}
#endif

template <class Common, class Other>
MapKernel cast_between(bool to_common) {
  return to_common ? map_one<Other, cast<Common, Other>> : map_one<Common, cast<Other, Common>>;
}

template <class Common>
MapKernel find_cast(DType other, bool to_common) {
  switch (other) {
    case DType::Bool:
      return to_common ? map_one<Flag, cast<Common, Flag>> : map_one<Common, cast<bool, Common>>;
    case DType::U8: return cast_between<Common, uint8_t>(to_common);
    case DType::I8: return cast_between<Common, int8_t>(to_common);
    case DType::I16: return cast_between<Common, int16_t>(to_common);
    case DType::I32: return cast_between<Common, int32_t>(to_common);
    case DType::I64: return cast_between<Common, int64_t>(to_common);
    case DType::F64: return cast_between<Common, double>(to_common);
    default: return nullptr;
  }
}

template <int kExponent>
HWY_INLINE float power(float x) {
  return kExponent == 2 ? x * x : x * x * x;
}

}  // namespace

MapKernel get_unary_loop(UnaryFn fn, DType dtype) {
  using enum UnaryFn;
  switch (dtype) {
    case DType::Bool: return find_unary<Flag, Not>(fn);
    case DType::I32: return find_unary<int32_t, Neg, Abs, Sign, Not, Popcount, Round>(fn);
    case DType::I64: return find_unary<int64_t, Neg, Abs, Sign, Not, Popcount, Round>(fn);
    case DType::F32: return find_unary<float, Sign, Ceil, Round>(fn);
    case DType::F64: return find_unary<double, Neg, Abs, Sign, Floor, Ceil, Round, Sqrt, Rsqrt>(fn);
    case DType::C64: return fn == Neg ? map_parts<map_one<float, apply<Neg, float>>> : nullptr;
    default: return nullptr;
  }
}

MapKernel get_binary_loop(BinaryFn fn, DType dtype) {
  using enum BinaryFn;
  switch (dtype) {
    case DType::Bool: return find_binary<Flag, And, Or, Xor>(fn);
    case DType::U8: return find_binary<uint8_t, Add, Sub, Min, Max, And, Or, Xor>(fn);
    case DType::U32: return find_binary<int32_t, Add, Sub, Mul, And, Or, Xor>(fn);
    case DType::U64: return find_binary<int64_t, Add, Sub, Mul, And, Or, Xor>(fn);
    case DType::I32: return find_integer_binary<int32_t>(fn);
    case DType::I64: return find_integer_binary<int64_t>(fn);
    case DType::F32: return find_binary<float, FloorDiv>(fn);
    case DType::F64: return find_binary<double, Add, Sub, Mul, Div, FloorDiv, Min, Max>(fn);
    case DType::C64:
      if (fn == Add) return map_parts<map_binary<Add, float>>;
      if (fn == Sub) return map_parts<map_binary<Sub, float>>;
      return fn == Mul ? multiply_complex : fn == Div ? divide_complex : nullptr;
    default: return nullptr;
  }
}

MapKernel get_comparison(CompareFn fn, DType dtype) {
  if (dtype == DType::C64) return fn == CompareFn::Equal ? compare_complex<true> : compare_complex<false>;
  if (dtype == DType::Bool || dtype == DType::U8) return find_comparison<uint8_t>(fn);
  return with_common_type(dtype, [&]<class T>(T) HWY_ATTR { return find_comparison<T>(fn); });
}

MapKernel get_select(size_t size) {
  if (size <= 2) return size == 1 ? select<uint8_t> : select<uint16_t>;
  return size == 4 ? select<uint32_t> : size == 8 ? select<uint64_t> : select<uint64_t, 2>;
}

MapKernel get_cast(DType from, DType to) {
  using enum DType;
  if (from == BF16 && to == F32) return map_one<uint16_t, from_bfloat16>;
  if (from == F32 && to == BF16) return map_one<float, to_bfloat16>;
#if HWY_TARGET != HWY_SCALAR
  if (from == F16 && to == F32) return convert_half<hwy::float16_t, float>;
  if (from == F32 && to == F16) return convert_half<float, hwy::float16_t>;
#endif
  if (from == F32 || to == F32) return find_cast<float>(from == F32 ? to : from, to == F32);
  if (from == I32 || to == I32) return find_cast<int32_t>(from == I32 ? to : from, to == I32);
  return from == I64 || to == I64 ? find_cast<int64_t>(from == I64 ? to : from, to == I64) : nullptr;
}

MapKernel get_power(int exponent) {
  return exponent == 2 ? map_one<float, power<2>> : exponent == 3 ? map_one<float, power<3>> : nullptr;
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

MapKernel loop_kernel(ir::UnaryFn fn, DType dtype) { return THAW_DISPATCH(get_unary_loop)(fn, dtype); }
MapKernel loop_kernel(ir::BinaryFn fn, DType dtype) { return THAW_DISPATCH(get_binary_loop)(fn, dtype); }
MapKernel loop_kernel(ir::CompareFn fn, DType dtype) { return THAW_DISPATCH(get_comparison)(fn, dtype); }
MapKernel select_kernel(size_t element_size) { return THAW_DISPATCH(get_select)(element_size); }
MapKernel cast_kernel(DType from, DType to) { return THAW_DISPATCH(get_cast)(from, to); }
MapKernel power_kernel(int exponent) { return THAW_DISPATCH(get_power)(exponent); }

}  // namespace thaw::cpu
#endif
