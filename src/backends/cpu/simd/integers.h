#pragma once

// The kernels of quantised layers, on either side of the register tile and of the window kernel. They round
// exactly as ir/quantization.h defines.

#include <array>

#include "backends/cpu/simd/kernels.h"
#include "ir/quantization.h"

namespace thaw::cpu {

// As WideRows, with strides in bytes.
struct ByteRows {
  const uint8_t* a;
  const uint8_t* const* table;
  int64_t stride, count, runs, depth;
  ByteGrid grid;
};

// Copies each row's runs end to end: as LeftByte for int8, and centred for int16. Up to a vector past its end
// is overwritten.
using GatherKernel = void (*)(const ByteRows& from, float* words, int64_t stride);
GatherKernel gather_kernel(Arithmetic arithmetic);

// As ir::FixedFactor::nearest, but within what the kernels take.
ir::FixedFactor factor_for_bytes(double factor);

// The bounds of a result, less its zero point.
struct ByteRange {
  ByteRange(int64_t zero, ir::IntegerRange range)
      : zero(static_cast<int32_t>(zero)),
        low(static_cast<int32_t>(range.low - zero)),
        high(static_cast<int32_t>(range.high - zero)) {}

  int32_t zero, low, high;
};

// Whole vectors of them may be read.
struct Sums {
  const float* data;
  int64_t stride;
  bool are_floats;  // Otherwise their bits are int32.
  int64_t rows;
  int64_t first_channel, channels;
};

// Turns a layer's sums into its bytes.
struct Requantizer {
  // The rounding is not Short, and no factor is negative.
  Requantizer(const ir::Requantization& how, std::vector<int32_t> bias_of_each_channel);
  // For floats that need only rounding, with ties away from zero.
  explicit Requantizer(ByteRange range);

  void operator()(const Sums& sums, uint8_t* out, int64_t stride) const { kernel(*this, sums, out, stride); }

  void (*kernel)(const Requantizer&, const Sums&, uint8_t*, int64_t);
  ByteRange range;
  // By channel, with a vector to spare.
  std::vector<int32_t> bias, mantissas, exponents;
  std::vector<double> factors;
};

// An ir::quantized_sum, whose first term has a factor of exactly one half.
struct ByteSum {
  ByteGrid coarse, fine;
  int32_t coarse_step;
  int32_t fine_step;
  bool subtracts_fine;
  ir::FixedFactor fine_factor, factor;
  ByteRange range;
};

// An ir::quantized_product.
struct ByteProduct {
  ByteGrid a, b;
  ir::FixedFactor factor;
  ByteRange range;
};

// By the stored byte.
using ByteTable = std::array<uint8_t, 256>;

// `out` may be one of the operands.
struct ByteMaps {
  void (*add)(const ByteSum& how, const uint8_t* coarse, const uint8_t* fine, uint8_t* out, int64_t count);
  void (*multiply)(const ByteProduct& how, const uint8_t* a, const uint8_t* b, uint8_t* out, int64_t count);
  void (*look_up)(const ByteTable& table, const uint8_t* x, uint8_t* out, int64_t count);
};
ByteMaps byte_maps();

}  // namespace thaw::cpu
