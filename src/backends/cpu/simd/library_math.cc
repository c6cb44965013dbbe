// The elementary functions that Highway has, in float32, float64 and complex64. Each is accurate over a
// stated range, and the few elements outside it go to the interpreter's scalar function.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/library_math.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include <numbers>
#include <utility>

#include "backends/cpu/simd/maps.h"
#include "backends/cpu/simd/vector-inl.h"
#include "reference/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR
namespace {

using ir::BinaryFn;
using ir::UnaryFn;

template <class D>
struct Lanes {
  hn::Vec<D> values;
  hn::Mask<D> are_right;
};

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Mask<D> within(D tag, hn::Vec<D> x, double low, double high) {
  return hn::And(hn::Ge(x, hn::Set(tag, static_cast<T>(low))), hn::Le(x, hn::Set(tag, static_cast<T>(high))));
}

template <UnaryFn kFn, class D, class T = hn::TFromD<D>>
HWY_INLINE Lanes<D> compute(D tag, hn::Vec<D> x, hn::Vec<D> /*unused*/) {
  using Limits = std::numeric_limits<T>;
  constexpr double kMax = Limits::max(), kBelowOne = 1 - Limits::epsilon(), kLargestAngle = 39000;
  constexpr double kLargestExponent = sizeof(T) == 4 ? 87 : 706;
  const auto one = hn::Set(tag, 1);
  const auto up_to = [&](double size) THAW_INLINE_LAMBDA { return within(tag, x, -size, size); };
  using enum UnaryFn;
  if constexpr (kFn == Sin) return {hn::Sin(tag, x), up_to(kLargestAngle)};
  if constexpr (kFn == Cos) return {hn::Cos(tag, x), up_to(kLargestAngle)};
  if constexpr (kFn == Tan) return {hn::Div(hn::Sin(tag, x), hn::Cos(tag, x)), up_to(kLargestAngle)};
  if constexpr (kFn == Asin) return {hn::Asin(tag, x), up_to(1)};
  if constexpr (kFn == Acos) return {hn::Acos(tag, x), up_to(1)};
  if constexpr (kFn == Atan) return {hn::Atan(tag, x), up_to(kMax)};
  if constexpr (kFn == Sinh) return {hn::Sinh(tag, x), up_to(kLargestExponent)};
  if constexpr (kFn == Tanh) return {hn::Tanh(tag, x), up_to(kMax)};
  if constexpr (kFn == Asinh) return {hn::Asinh(tag, x), up_to(kMax)};
  if constexpr (kFn == Acosh) return {hn::Acosh(tag, x), within(tag, x, 1, kMax)};
  if constexpr (kFn == Atanh) return {hn::Atanh(tag, x), up_to(kBelowOne)};
  if constexpr (kFn == Exp) return {hn::Exp(tag, x), up_to(kLargestExponent)};
  if constexpr (kFn == Expm1) return {hn::Expm1(tag, x), up_to(kLargestExponent)};
  if constexpr (kFn == Log) return {hn::Log(tag, x), within(tag, x, Limits::min(), kMax)};
  if constexpr (kFn == Log1p) return {hn::Log1p(tag, x), within(tag, x, -kBelowOne, kMax / 8)};
  if constexpr (kFn == Sigmoid)
    return {hn::Div(one, hn::Add(one, hn::Exp(tag, hn::Neg(x)))), up_to(kLargestExponent)};
  if constexpr (kFn == Softplus) {
    const auto rest = hn::Log1p(tag, hn::Exp(tag, hn::Neg(hn::Abs(x))));
    return {hn::Add(hn::Max(x, hn::Zero(tag)), rest), up_to(kLargestExponent)};
  }
  if constexpr (kFn == Cosh) {
    const auto power = hn::Exp(tag, hn::Abs(x));
    return {hn::Mul(hn::Add(power, hn::Div(one, power)), hn::Set(tag, 0.5)), up_to(kLargestExponent)};
  }
}

template <BinaryFn kFn, class D, class T = hn::TFromD<D>>
HWY_INLINE Lanes<D> compute(D tag, hn::Vec<D> a, hn::Vec<D> b) {
  const auto is_normal = [&](hn::Vec<D> x) THAW_INLINE_LAMBDA {
    return within(tag, hn::Abs(x), std::numeric_limits<float>::min(), std::numeric_limits<float>::max());
  };
  if constexpr (kFn == BinaryFn::Atan2) {
    const auto slope = hn::Div(a, b), half_turn = hn::CopySign(hn::Set(tag, std::numbers::pi_v<T>), a);
    return {hn::Add(hn::Atan(tag, slope), hn::IfThenElseZero(hn::Lt(b, hn::Zero(tag)), half_turn)),
            is_normal(slope)};
  } else {
    // A float's power, in doubles, since the exponential magnifies the logarithm's rounding.
    const auto exponent = hn::Mul(b, hn::Log(tag, hn::Abs(a))), half = hn::Mul(b, hn::Set(tag, 0.5));
    const auto size = hn::Exp(tag, exponent);
    const auto has_sign = hn::Or(hn::Gt(a, hn::Zero(tag)), hn::Eq(b, hn::Floor(b)));
    return {hn::IfThenElse(hn::Eq(half, hn::Floor(half)), size, hn::CopySign(size, a)),
            hn::And(hn::And(is_normal(a), has_sign), within(tag, exponent, -200, 200))};
  }
}

template <class T>
void compute_one(UnaryFn fn, const T* a, const T* /*b*/, T* out) {
  reference::run_unary(fn, dtype_of<T>, 1, a, out);
}

template <class T>
void compute_one(BinaryFn fn, const T* a, const T* b, T* out) {
  reference::run_binary(fn, {dtype_of<T>, 1, a, 0, b, 0, out});
}

// Elements of type T are computed as Working.
template <auto kFn, class T, class Working = T>
void map(const void* first, const void* second, const void* /*c*/, void* results, int64_t count) {
  constexpr hn::ScalableTag<Working> tag;
  constexpr hn::Rebind<T, hn::ScalableTag<Working>> stored;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  const auto load = [&](const T* from) THAW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, Working>) {
      return hn::LoadU(tag, from);
    } else {
      return hn::PromoteTo(tag, hn::LoadU(stored, from));
    }
  };
  const auto store = [&](hn::Vec<hn::ScalableTag<Working>> values, T* to) THAW_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, Working>) {
      hn::StoreU(values, tag, to);
    } else {
      hn::StoreU(hn::DemoteTo(stored, values), stored, to);
    }
  };
  const auto* a = static_cast<const T*>(first);
  const auto* b = static_cast<const T*>(std::is_same_v<decltype(kFn), BinaryFn> ? second : first);
  auto* out = static_cast<T*>(results);
  T padded[2][kCount] = {};
  for (; count > 0; count -= kCount, a += kCount, b += kCount, out += kCount) {
    if (HWY_UNLIKELY(count < kCount)) {
      std::copy_n(std::exchange(a, padded[0]), count, padded[0]);
      std::copy_n(std::exchange(b, padded[1]), count, padded[1]);
    }
    const auto [values, are_right] = compute<kFn>(tag, load(a), load(b));
    if (HWY_LIKELY(count >= kCount && hn::AllTrue(tag, are_right))) {
      store(values, out);
      continue;
    }
    T lanes[kCount];
    uint8_t bits[8];
    store(values, lanes);
    hn::StoreMaskBits(tag, are_right, bits);
    for (int64_t i = 0; i < std::min(count, kCount); ++i) {
      if ((bits[i / 8] >> i % 8 & 1) == 0) compute_one(kFn, a + i, b + i, lanes + i);
      out[i] = lanes[i];
    }
  }
}

// Of complex64, in doubles, where no square overflows.
template <UnaryFn kFn>
void map_complex(const void* a, const void* /*b*/, const void* /*c*/, void* results, int64_t count) {
  constexpr hn::ScalableTag<double> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  const auto* in = static_cast<const float*>(a);
  auto* out = static_cast<float*>(results);
  for (; count > 0; count -= kCount, in += 2 * kCount, out += 2 * kCount) {
    const int64_t used = std::min(count, kCount);
    double given[2 * kCount] = {}, computed[2 * kCount];
    used == kCount ? std::copy_n(in, 2 * kCount, given) : std::copy_n(in, 2 * used, given);
    hn::Vec<decltype(tag)> x, y, real, imaginary;
    hn::LoadInterleaved2(tag, given, x, y);
    const auto square = hn::MulAdd(x, x, hn::Mul(y, y)), size = hn::Sqrt(square), half = hn::Set(tag, 0.5);
    auto are_right = within(tag, square, 1e-100, 1e100);
    if constexpr (kFn == UnaryFn::Exp) {
      const auto power = hn::Exp(tag, x);
      real = hn::Mul(power, hn::Cos(tag, y)), imaginary = hn::Mul(power, hn::Sin(tag, y));
      are_right = within(tag, size, 0, 700);
    } else if constexpr (kFn == UnaryFn::Log) {
      const auto angle = compute<BinaryFn::Atan2>(tag, y, x);
      real = hn::Mul(hn::Log(tag, square), half), imaginary = angle.values;
      are_right = hn::And(are_right, angle.are_right);
    } else if constexpr (kFn == UnaryFn::Sign) {
      real = hn::Div(x, size), imaginary = hn::Div(y, size);
    } else {
      const auto larger = hn::Sqrt(hn::Mul(hn::Add(size, hn::Abs(x)), half));
      const auto smaller = hn::Div(hn::Mul(hn::Abs(y), half), larger);
      const auto is_left = hn::Lt(x, hn::Zero(tag));
      real = hn::IfThenElse(is_left, smaller, larger),
      imaginary = hn::CopySign(hn::IfThenElse(is_left, larger, smaller), y);
      if (kFn == UnaryFn::Rsqrt) real = hn::Div(real, size), imaginary = hn::Neg(hn::Div(imaginary, size));
    }
    hn::StoreInterleaved2(real, imaginary, tag, computed);
    uint8_t bits[8];
    hn::StoreMaskBits(tag, are_right, bits);
    for (int64_t i = 0; i < used && !hn::AllTrue(tag, are_right); ++i) {
      if ((bits[0] >> i & 1) == 0) reference::run_unary(kFn, DType::C64, 1, given + 2 * i, computed + 2 * i);
    }
    used == kCount ? std::copy_n(computed, 2 * kCount, out) : std::copy_n(computed, 2 * used, out);
  }
}

MapKernel find_complex(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Exp: return map_complex<UnaryFn::Exp>;
    case UnaryFn::Log: return map_complex<UnaryFn::Log>;
    case UnaryFn::Sign: return map_complex<UnaryFn::Sign>;
    case UnaryFn::Sqrt: return map_complex<UnaryFn::Sqrt>;
    case UnaryFn::Rsqrt: return map_complex<UnaryFn::Rsqrt>;
    default: return nullptr;
  }
}

template <class T, UnaryFn... kFns>
MapKernel find_map(UnaryFn fn) {
  MapKernel found = nullptr;
  ((found = fn == kFns ? map<kFns, T> : found), ...);
  return found;
}

template <class T>
MapKernel find_unary(UnaryFn fn) {
  using enum UnaryFn;
  // elementwise.cc has quicker ones for float32, which need no scalar function.
  if constexpr (std::is_same_v<T, double>) {
    if (const MapKernel found = find_map<T, Exp, Log, Tanh, Sigmoid, Softplus>(fn)) return found;
  }
  return find_map<T, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Expm1, Log1p>(fn);
}

}  // namespace

MapKernel get_library_unary(UnaryFn fn, DType dtype) {
  if (dtype == DType::C64) return find_complex(fn);
  if (dtype == DType::F32) return find_unary<float>(fn);
  return dtype == DType::F64 ? find_unary<double>(fn) : nullptr;
}

MapKernel get_library_binary(BinaryFn fn, DType dtype) {
  if (fn == BinaryFn::Pow && dtype == DType::F32) return map<BinaryFn::Pow, float, double>;
  if (fn == BinaryFn::Atan2 && dtype == DType::F32) return map<BinaryFn::Atan2, float>;
  return fn == BinaryFn::Atan2 && dtype == DType::F64 ? map<BinaryFn::Atan2, double> : nullptr;
}
#else
// One lane at a time, the C library is as quick.
MapKernel get_library_unary(ir::UnaryFn /*fn*/, DType /*dtype*/) { return nullptr; }
MapKernel get_library_binary(ir::BinaryFn /*fn*/, DType /*dtype*/) { return nullptr; }
#endif

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

MapKernel library_kernel(ir::UnaryFn fn, DType dtype) { return THAW_DISPATCH(get_library_unary)(fn, dtype); }
MapKernel library_kernel(ir::BinaryFn fn, DType dtype) {
  return THAW_DISPATCH(get_library_binary)(fn, dtype);
}

}  // namespace thaw::cpu
#endif
