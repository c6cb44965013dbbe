#pragma once

// The scalar functions, on bare arrays. Compiled loops call these for what they have no instruction for.

#include "ir/ops.h"

namespace thaw::reference {

// The type in which arithmetic on `dtype` is done: int32, int64, uint64, float32, float64, complex128 or
// string. Converting the answer back wraps or rounds it.
DType working_type(DType dtype);

// out[i] = fn(in[i]), on elements of the working type of `dtype`.
void run_unary(ir::UnaryFn fn, DType dtype, int64_t count, const void* in, void* out);

// out[i] = fn(a[i * a_step], b[i * b_step]) in order of i, on elements of the working type of `dtype`.
struct BinaryRun {
  DType dtype;
  int64_t count;
  const void* a;
  int64_t a_step;
  const void* b;
  int64_t b_step;
  void* out;
};
void run_binary(ir::BinaryFn fn, const BinaryRun& run);
void run_comparison(ir::CompareFn fn, const BinaryRun& run);  // Into bools.

void expect_index(int64_t index, int64_t size);

}  // namespace thaw::reference
