// What the kernels share. Like every Highway header, this one is included once per instruction set.

#if defined(THAW_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_VECTOR_INL_H
#undef THAW_SIMD_VECTOR_INL_H
#else
#define THAW_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backends/cpu/simd/instruction_set.h"
#include "backends/cpu/simd/kernels.h"

// For loops over an array of vectors, which stays in registers only if every index is a constant.
#undef THAW_UNROLL
#define THAW_UNROLL _Pragma("GCC unroll 32")

#undef THAW_INLINE_LAMBDA
#define THAW_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> d;
using V = hn::Vec<hn::ScalableTag<float>>;
inline constexpr hn::ScalableTag<int32_t> di;
using VI = hn::Vec<hn::ScalableTag<int32_t>>;
inline constexpr int64_t kLanes = hn::MaxLanes(d);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

HWY_INLINE V splat(float value) { return hn::Set(d, value); }

// Hides a value from the optimiser. GCC would otherwise work out every address of an unrolled loop ahead of
// time, run out of registers, and fetch them from the stack: one addition is much cheaper.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// All the lanes of a vector.
struct Whole {
  HWY_INLINE V load(const float* from) const { return hn::LoadU(d, from); }
  HWY_INLINE V load_or(const float* from, V /*absent*/) const { return load(from); }
  HWY_INLINE void store(V value, float* to) const { hn::StoreU(value, d, to); }
};

// The first lanes of a vector. Memory beyond them is not touched, and loads as zero.
class Part {
 public:
  HWY_INLINE explicit Part(int64_t count) : count_(std::min(count, kLanes)), mask_(hn::FirstN(d, count_)) {}

  HWY_INLINE hn::Mask<hn::ScalableTag<float>> mask() const { return mask_; }
  HWY_INLINE V load_or(const float* from, V absent) const {
    return hn::IfThenElse(mask_, load(from), absent);
  }

#if HWY_TARGET == HWY_AVX3
  HWY_INLINE V load(const float* from) const { return hn::MaskedLoad(mask_, d, from); }
  HWY_INLINE void store(V value, float* to) const { hn::BlendedStore(value, mask_, d, to); }
#elif HWY_TARGET == HWY_AVX2
  // AVX2's masked store is slow on AMD's processors.
  HWY_INLINE V load(const float* from) const { return hn::MaskedLoad(mask_, d, from); }
  HWY_INLINE void store(V value, float* to) const {
    count_ == kLanes ? hn::StoreU(value, d, to) : hn::BlendedStore(value, mask_, d, to);
  }
#else
  HWY_INLINE V load(const float* from) const {
    return count_ == kLanes ? hn::LoadU(d, from) : load_few(from);
  }
  HWY_INLINE void store(V value, float* to) const {
    count_ == kLanes ? hn::StoreU(value, d, to) : store_few(value, to);
  }

 private:
  HWY_NOINLINE V load_few(const float* from) const {
    float lanes[kLanes] = {};
    std::copy_n(from, std::min(count_, kLanes), lanes);
    return hn::LoadU(d, lanes);
  }
  HWY_NOINLINE void store_few(V value, float* to) const {
    float lanes[kLanes];
    hn::StoreU(value, d, lanes);
    std::copy_n(lanes, std::min(count_, kLanes), to);
  }
#endif

 private:
  int64_t count_;
  hn::Mask<hn::ScalableTag<float>> mask_;
};

// Calls visit(lanes, position) for each vector of `count` elements.
template <class Visitor>
HWY_INLINE void for_each_vector(int64_t count, Visitor visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(Whole{}, i);
  if (i < count) visit(Part(count - i), i);
}

// For a function of many dependent instructions. The processor looks too short a way ahead to overlap enough
// of them, so the compiler is given several vectors to interleave.
template <class Function>
HWY_INLINE void map_interleaved(const float* x, int64_t count, float* out, Function function) {
  constexpr int kWays = kLanes > 1 ? kRegisters / 8 : 1;
  for (; count >= kWays * kLanes; count -= kWays * kLanes, x += kWays * kLanes, out += kWays * kLanes) {
    V values[kWays];
    THAW_UNROLL for (int i = 0; i < kWays; ++i) values[i] = function(hn::LoadU(d, x + i * kLanes));
    THAW_UNROLL for (int i = 0; i < kWays; ++i) hn::StoreU(values[i], d, out + i * kLanes);
  }
  for (int64_t i = 0; i < count; i += kLanes) {
    const Part lanes(count - i);
    lanes.store(function(lanes.load(x + i)), out + i);
  }
}

// The larger or smaller of the two, and `x` if either is NaN. That is what x86's instructions do.
HWY_INLINE V at_least(V x, V low) {
  return HWY_ARCH_X86 && kLanes >= 8 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
HWY_INLINE V at_most(V x, V high) {
  return HWY_ARCH_X86 && kLanes >= 8 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}

// NaN if either is.
HWY_INLINE V maximum(V a, V b) { return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b); }
HWY_INLINE V minimum(V a, V b) { return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b); }

HWY_INLINE V gated(V x, V gate) { return hn::IfThenElseZero(hn::Gt(gate, hn::Zero(d)), x); }

// Finishes one vector of channels of up to kCount pixels, the first at `pixel` and the others `step` apart.
template <int kCount>
HWY_INLINE void store_pixels(const V* sums, int64_t count, const Store& store, int64_t pixel, int64_t step,
                             int64_t channel, const Part& lanes) {
  V values[kCount];
  const V scale = store.scale ? lanes.load(store.scale + channel) : splat(1);
  const V bias = store.bias ? lanes.load(store.bias + channel) : splat(-0.0F);
  THAW_UNROLL for (int i = 0; i < kCount; ++i) values[i] = hn::MulAdd(sums[i], scale, bias);
  if (store.residual) {
    const float* from = store.residual + pixel * store.residual_stride + channel;
    THAW_UNROLL for (int i = 0; i < kCount; ++i, from = opaque(from + step * store.residual_stride)) {
      if (i < count) values[i] = hn::Add(values[i], lanes.load(from));
    }
  }
  const V low = splat(store.low), high = splat(store.high);
  THAW_UNROLL for (int i = 0; i < kCount; ++i) values[i] = at_most(at_least(values[i], low), high);
  if (store.gate) {
    const float* from = store.gate + pixel * store.gate_stride + channel;
    THAW_UNROLL for (int i = 0; i < kCount; ++i, from = opaque(from + step * store.gate_stride)) {
      if (i < count) values[i] = gated(values[i], lanes.load(from));
    }
  }
  const int64_t stride = step * store.out_stride;
  float* to = store.out + pixel * store.out_stride + channel;
  THAW_UNROLL for (int i = 0; i < kCount; ++i, to = opaque(to + stride)) {
    if (i < count) lanes.store(values[i], to);
  }
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
