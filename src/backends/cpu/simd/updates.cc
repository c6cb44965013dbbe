// Passes over memory that a training step makes for each weight or activation.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/updates.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/training.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

void adam(const AdamBlock& block_in_memory, int64_t first, int64_t count) {
  const AdamBlock block = block_in_memory;
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    i += first;
    const V gradient = lanes.load(block.gradient + i);
    V mean = lanes.load(block.in[1] + i), square = lanes.load(block.in[2] + i);
    mean = hn::MulAdd(hn::Sub(gradient, mean), splat(block.mean_rate), mean);
    square = hn::MulAdd(hn::MulSub(gradient, gradient, square), splat(block.square_rate), square);
    const V step =
        hn::Div(hn::Mul(mean, splat(block.step_size)), hn::Add(hn::Sqrt(square), splat(block.epsilon)));
    lanes.store(hn::Sub(lanes.load(block.in[0] + i), step), block.out[0] + i);
    lanes.store(mean, block.out[1] + i);
    lanes.store(square, block.out[2] + i);
  });
}

void dropout(const DropoutBlock& block_in_memory, int64_t first, int64_t count) {
  const DropoutBlock block = block_in_memory;
  const hn::RebindToUnsigned<decltype(d)> words;
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    i += first;
    const auto positions =
        hn::Add(hn::Iota(words, 0), hn::Set(words, block.first + static_cast<uint32_t>(i)));
    auto bits = hn::Xor(positions, hn::Set(words, block.key));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, 0x7feb352d));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(words, 0x846ca68b));
    bits = hn::Xor(bits, hn::ShiftRight<16>(bits));
    const auto dropped = hn::RebindMask(d, hn::Lt(bits, hn::Set(words, block.threshold)));
    lanes.store(hn::IfThenZeroElse(dropped, hn::Mul(lanes.load(block.x + i), splat(block.scale))),
                block.out + i);
  });
}

void add_products(const float* a, const float* b, int64_t count, float* sums) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(hn::MulAdd(lanes.load(a + i), lanes.load(b + i), lanes.load(sums + i)), sums + i);
  });
}

}  // namespace

UpdateKernels get_updates() { return {adam, dropout, add_products}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

UpdateKernels update_kernels() { return THAW_DISPATCH(get_updates)(); }

}  // namespace thaw::cpu
#endif
