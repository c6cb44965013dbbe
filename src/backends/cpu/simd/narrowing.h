#pragma once

// The left operand of a product in bfloat16 or int8, which is made from float32 a block of rows at a time.

#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// As in Product. For int8 there is one run.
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
  RowScale* scales;  // For int8.
};

using NarrowingKernel = void (*)(const WideRows& from, const NarrowRows& to);

// Null if the processor has no such products.
NarrowingKernel narrowing_kernel(Arithmetic arithmetic);

}  // namespace thaw::cpu
