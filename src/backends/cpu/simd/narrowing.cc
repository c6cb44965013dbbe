// Narrowing the left operand of a product to bfloat16 or to bytes. Only AVX-512 has the products that need
// it.

#include "backends/cpu/simd/narrowing.h"

#include "backends/cpu/simd/instruction_set.h"

#if defined(__x86_64__)
// GCC 12 warns of the undefined vectors that its own intrinsics start from.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include <algorithm>
#include <cmath>

namespace thaw::cpu {
namespace {

#define THAW_AVX512 [[gnu::target("avx512f,avx512bw,avx512vl,avx512dq,bmi2")]]

constexpr int64_t kLanes = 16;

THAW_AVX512 inline __mmask16 first_lanes(int64_t count) {
  return _bzhi_u32(0xFFFF, std::clamp<int64_t>(count, 0, kLanes));
}

THAW_AVX512 void to_bfloat16(const WideRows& from, const NarrowRows& to) {
  for (int64_t row = 0; row < from.count; ++row) {
    auto* out = reinterpret_cast<uint16_t*>(to.words + row * to.stride);
    // Each vector's excess is zeros, which the next run overwrites, and which pad the last word.
    for (int64_t run = 0; run < from.runs; ++run, out += from.depth) {
      const float* const x = from.at(row, run);
      for (int64_t i = 0; i < from.depth; i += 2 * kLanes) {
        const __m512 low = _mm512_maskz_loadu_ps(first_lanes(from.depth - i), x + i);
        const __m512 high = _mm512_maskz_loadu_ps(first_lanes(from.depth - i - kLanes), x + i + kLanes);
        __m512i pairs;
        asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
        _mm512_storeu_si512(out + i, pairs);
      }
    }
    *out = 0;
  }
}

// The bytes 0 to 255 span each row's own range. A row that is not finite makes all its results NaN.
THAW_AVX512 void to_bytes(const WideRows& from, const NarrowRows& to) {
  for (int64_t row = 0; row < from.count; ++row) {
    const float* const x = from.at(row, 0);
    __m512 lows = _mm512_set1_ps(x[0]), highs = lows, poison = _mm512_setzero_ps();
    for (int64_t i = 0; i < from.depth; i += kLanes) {
      const __m512 values = _mm512_mask_loadu_ps(_mm512_set1_ps(x[0]), first_lanes(from.depth - i), x + i);
      lows = _mm512_min_ps(lows, values);
      highs = _mm512_max_ps(highs, values);
      poison = _mm512_or_ps(poison, _mm512_sub_ps(values, values));
    }
    const float low = _mm512_reduce_min_ps(lows), step = _mm512_reduce_max_ps(highs) / 255 - low / 255;
    to.scales[row] = {step + _mm512_reduce_add_ps(poison), low};
    const __m512 factor = _mm512_set1_ps(std::isnormal(step) ? 1 / step : 0), shift = _mm512_set1_ps(low);
    auto* const out = reinterpret_cast<uint8_t*>(to.words + row * to.stride);
    for (int64_t i = 0; i < from.depth; i += kLanes) {
      const __m512 values = _mm512_maskz_loadu_ps(first_lanes(from.depth - i), x + i);
      const __m512i steps = _mm512_cvtps_epi32(_mm512_mul_ps(_mm512_sub_ps(values, shift), factor));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), _mm512_cvtusepi32_epi8(steps));
    }
  }
}

}  // namespace

NarrowingKernel narrowing_kernel(Arithmetic arithmetic) {
  if (current_instruction_set() != InstructionSet::Avx512) return nullptr;
  if (arithmetic == Arithmetic::BFloat16 && __builtin_cpu_supports("avx512bf16")) return to_bfloat16;
  return arithmetic == Arithmetic::Int8 && __builtin_cpu_supports("avx512vnni") ? to_bytes : nullptr;
}

}  // namespace thaw::cpu
#else
thaw::cpu::NarrowingKernel thaw::cpu::narrowing_kernel(Arithmetic /*arithmetic*/) { return nullptr; }
#endif
