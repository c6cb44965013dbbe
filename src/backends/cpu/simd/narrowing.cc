#include "backends/cpu/simd/narrowing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/narrowing.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3
void to_bfloat16(const WideRows& from, const NarrowRows& to) {
  for (int64_t row = 0; row < from.count; ++row) {
    auto* out = reinterpret_cast<uint16_t*>(to.words + row * to.stride);
    // Each vector's excess is zeros, which the next run overwrites, and which pad the last word.
    for (int64_t run = 0; run < from.runs; ++run, out += from.depth) {
      const float* const x = from.at(row, run);
      for (int64_t i = 0; i < from.depth; i += 2 * kLanes) {
        const V low = Part(from.depth - i).load(x + i);
        const V high = Part(std::max<int64_t>(from.depth - i - kLanes, 0)).load(x + i + kLanes);
        __m512i pairs;
        asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low.raw), "v"(high.raw));
        _mm512_storeu_si512(out + i, pairs);
      }
    }
    *out = 0;
  }
}
#else
constexpr NarrowingKernel to_bfloat16 = nullptr;
#endif

// 255 steps span the row's range. If it is not finite, the step is NaN, and so are all the row's results.
HWY_INLINE RowScale scale_of(const float* x, int64_t count) {
  const V first = splat(x[0]);
  V lows = first, highs = first, poison = hn::Zero(d);
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    const V values = lanes.load_or(x + i, first);
    lows = hn::Min(lows, values);
    highs = hn::Max(highs, values);
    poison = hn::Or(poison, hn::Sub(values, values));
  });
  const float low = hn::GetLane(hn::MinOfLanes(d, lows)), high = hn::GetLane(hn::MaxOfLanes(d, highs));
  return {high / 255 - low / 255 + hn::GetLane(hn::SumOfLanes(d, poison)), low};
}

// The steps count from kLeast.
template <class Number, int kLeast>
void to_steps(const WideRows& from, const NarrowRows& to) {
  constexpr hn::Rebind<Number, hn::ScalableTag<float>> numbers;
  for (int64_t row = 0; row < from.count; ++row) {
    const float* const x = from.at(row, 0);
    const auto [step, low] = scale_of(x, from.depth);
    to.scales[row] = {step, low - kLeast * step};
    const V factor = splat(std::isnormal(step) ? 1 / step : 0), shift = splat(low);
    auto* const out = reinterpret_cast<Number*>(to.words + row * to.stride);
    for_each_vector(from.depth, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
      const V steps = hn::Min(hn::Mul(hn::Sub(lanes.load(x + i), shift), factor), splat(255));
      hn::StoreU(hn::DemoteTo(numbers, hn::Add(hn::NearestInt(steps), hn::Set(di, kLeast))), numbers,
                 out + i);
    });
  }
}

}  // namespace

NarrowingKernel get_narrowing(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::Int8) return to_steps<LeftByte, kLeastLeftByte>;
  if (arithmetic == Arithmetic::Int16) return to_steps<int16_t, 0>;
  return arithmetic == Arithmetic::BFloat16 ? to_bfloat16 : nullptr;
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

NarrowingKernel narrowing_kernel(Arithmetic arithmetic) { return THAW_DISPATCH(get_narrowing)(arithmetic); }

}  // namespace thaw::cpu
#endif
