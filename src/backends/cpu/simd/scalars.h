#pragma once

// Scalar functions without branches, for loops that the compiler vectorises.

#include <cstdint>
#include <type_traits>

#include "ir/ops.h"

// The loop's turns are independent, even where its output lies over an input.
#define THAW_VECTORIZE _Pragma("omp simd")

namespace thaw::cpu {

// Integers wrap around, and Min and Max propagate NaN.
template <ir::BinaryFn kFn, class T>
[[gnu::always_inline]] inline T combine(T a, T b) {
  using enum ir::BinaryFn;
  using Wrapping =
      std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  const auto x = static_cast<Wrapping>(a), y = static_cast<Wrapping>(b);
  if constexpr (kFn == Add) return static_cast<T>(x + y);
  if constexpr (kFn == Sub) return static_cast<T>(x - y);
  if constexpr (kFn == Mul) return static_cast<T>(x * y);
  if constexpr (kFn == Min || kFn == Max) {
    const T winner = (kFn == Min ? b < a : b > a) ? b : a;
    if constexpr (std::is_integral_v<T>) {
      return winner;
    } else {
      // By its bits, since GCC would branch.
      using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
      return __builtin_bit_cast(
          T, __builtin_bit_cast(Bits, winner) | -static_cast<Bits>(__builtin_isnan(b) != 0));
    }
  }
  if constexpr (kFn == And) return a & b;
  if constexpr (kFn == Or) return a | b;
  if constexpr (kFn == Xor) return a ^ b;
}

// The types in which most arithmetic is done.
constexpr bool is_common_type(DType dtype) {
  return ir::is_one_of(dtype, DType::F32, DType::F64, DType::I32, DType::I64);
}

// Calls visit(T{}) for one of those, and gives null for any other.
template <class Visitor>
auto with_common_type(DType dtype, Visitor visit) -> decltype(visit(float{})) {
  switch (dtype) {
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    case DType::I32: return visit(int32_t{});
    case DType::I64: return visit(int64_t{});
    default: return {};
  }
}

}  // namespace thaw::cpu
