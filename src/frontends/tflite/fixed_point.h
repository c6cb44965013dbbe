#pragma once

// LiteRT's functions of single integers. Tables and host ops are made of them.

#include <cstdint>

#include "ir/quantization.h"

namespace thaw::tflite {

using ir::FixedFactor;

// As ir::multiply_rounding_twice, but for results past int32, which saturate.
int32_t times(int64_t x, FixedFactor factor);

// x / 2^shift, with ties away from zero.
int32_t rounded_shift(int32_t x, int shift);

// Of a positive number.
FixedFactor inverse_square_root(int32_t x);
FixedFactor reciprocal(int32_t x);

// e^(x / 2^26) * 2^31, for x up to 0.
int32_t exp_of_negative(int32_t x);

// log(x / 2^19) * 2^26, for x of at least 2^19.
int32_t log_of_sum(int32_t x);

// From 16 bits, of which so many are before the point, to 15 after it. The logistic's input has 3.
int16_t logistic_16(int16_t x);
int16_t tanh_16(int16_t x, int integer_bits);

// x * relu6(x + 3) / 6 in 16-bit arithmetic, from and to steps of the given sizes.
int32_t hard_swish(int32_t x, float scale, float result_scale);

}  // namespace thaw::tflite
