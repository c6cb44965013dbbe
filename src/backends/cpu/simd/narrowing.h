#pragma once

// The left operand of a product in bfloat16 or integers, made from float32 a block of rows at a time.

#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// As in Product. For integers there is one run.
struct WideRows {
  const float* at(int64_t row, int64_t run) const {
    return table ? table[run * stride + row] : a + row * stride;
  }

  const float* a;
  const float* const* table;
  int64_t stride, count, runs, depth;
};

// A row is all its runs, end to end. Up to a vector past its end is overwritten.
struct NarrowRows {
  float* words;
  int64_t stride;
  RowScale* scales;  // For integers.
};

using NarrowingKernel = void (*)(const WideRows& from, const NarrowRows& to);

// Null for float32.
NarrowingKernel narrowing_kernel(Arithmetic arithmetic);

}  // namespace thaw::cpu
