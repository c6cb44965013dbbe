// Passes over memory that a training step makes for each weight or activation.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/updates.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/training.h"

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

void lstm(const LstmCells& step_in_memory) {
  const LstmCells step = step_in_memory;
  const int64_t units = step.units;
  for (int64_t row = 0; row < step.rows * units; row += units) {
    for_each_vector(units, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
      V gates[4];
      THAW_UNROLL for (int g = 0; g < 4; ++g) {
        float* const at = step.gates + 4 * row + g * units + i;
        gates[g] = g == 2 ? tanh(lanes.load(at)) : sigmoid(lanes.load(at));
        lanes.store(gates[g], at);
      }
      const V cell =
          hn::MulAdd(gates[1], lanes.load(step.cells_before + row + i), hn::Mul(gates[0], gates[2]));
      lanes.store(cell, step.cells + row + i);
      lanes.store(hn::Mul(gates[3], tanh(cell)), step.outputs + row + i);
    });
  }
}

// The derivatives, from the functions' results.
HWY_INLINE V sigmoid_slope(V y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE V tanh_slope(V y) { return hn::NegMulAdd(y, y, splat(1)); }

void lstm_gradient(const LstmGradients& gradients_in_memory) {
  const LstmGradients gradients = gradients_in_memory;
  const LstmCells& step = gradients.forward;
  const int64_t units = step.units;
  for (int64_t row = 0; row < step.rows * units; row += units) {
    for_each_vector(units, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
      const float* const gates = step.gates + 4 * row + i;
      const V input = lanes.load(gates), forget = lanes.load(gates + units);
      const V candidate = lanes.load(gates + 2 * units), output = lanes.load(gates + 3 * units);
      const V squashed = tanh(lanes.load(step.cells + row + i));
      const V d_output = lanes.load(gradients.outputs + row + i);
      const V d_cell =
          hn::MulAdd(hn::Mul(d_output, output), tanh_slope(squashed), lanes.load(gradients.cells + row + i));
      float* const sums = gradients.sums + 4 * row + i;
      lanes.store(hn::Mul(hn::Mul(d_cell, candidate), sigmoid_slope(input)), sums);
      lanes.store(hn::Mul(hn::Mul(d_cell, lanes.load(step.cells_before + row + i)), sigmoid_slope(forget)),
                  sums + units);
      lanes.store(hn::Mul(hn::Mul(d_cell, input), tanh_slope(candidate)), sums + 2 * units);
      lanes.store(hn::Mul(hn::Mul(d_output, squashed), sigmoid_slope(output)), sums + 3 * units);
      lanes.store(hn::Mul(d_cell, forget), gradients.cells + row + i);
    });
  }
}

void add_products(const LineProducts& line_in_memory) {
  const LineProducts line = line_in_memory;
  for_each_vector(line.channels, [&](auto lanes, int64_t channel) THAW_INLINE_LAMBDA {
    const auto plus_product = [&](int64_t pixel, V sum) THAW_INLINE_LAMBDA {
      return hn::MulAdd(lanes.load(line.a + pixel * line.a_stride + channel),
                        lanes.load(line.b + pixel * line.b_stride + channel), sum);
    };
    float* sums = line.sums + channel;
    if (line.sums_stride != 0) {
      for (int64_t pixel = 0; pixel < line.count; ++pixel, sums += line.sums_stride)
        lanes.store(plus_product(pixel, lanes.load(sums)), sums);
      return;
    }
    // Two chains, since each addition waits for the one before.
    V even = hn::Zero(d), odd = hn::Zero(d);
    int64_t pixel = 0;
    for (; pixel + 1 < line.count; pixel += 2) {
      even = plus_product(pixel, even);
      odd = plus_product(pixel + 1, odd);
    }
    if (pixel < line.count) even = plus_product(pixel, even);
    lanes.store(hn::Add(lanes.load(sums), hn::Add(even, odd)), sums);
  });
}

}  // namespace

UpdateKernels get_updates() { return {lstm, lstm_gradient, adam, dropout, add_products}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

UpdateKernels update_kernels() { return THAW_DISPATCH(get_updates)(); }

}  // namespace thaw::cpu
#endif
