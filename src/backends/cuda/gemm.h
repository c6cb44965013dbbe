#pragma once

// The launches of one matrix product, on kernels/gemm.cuh or cuBLASLt.

#include "backends/cuda/recipe.h"

namespace thaw::cuda {

// As in kernels/gemm.cuh.
struct GemmOperand {
  Argument elements;
  std::string type_name;
  bool is_along_depth;
  std::optional<int64_t> batch_stride;  // If it is a batch of plain matrices.
};

struct Gemm {
  DType dtype;
  int64_t batches, rows, columns, depth;
  bool is_interleaved = false;  // Whether the result is [rows, batches, columns].
  GemmOperand a, b;
  std::optional<Argument> target;  // By default the result goes through the job's epilogue.

  int64_t result_size() const { return batches * rows * columns; }

  // An operand of so many rows, whose runs are `stride` apart. By default they are dense.
  GemmOperand matrix(const Argument& elements, int64_t its_rows, bool is_along_depth, int64_t batch_stride,
                     int64_t stride = 0) const;
};

struct GemmMethod {
  std::string name;
  double seconds;  // A rough guess.
  std::function<bool(const Gemm&, Recipe&)> write;
};

// The few likeliest tilings, best first, and then the library's suggestions. They depend only on the sizes.
std::vector<GemmMethod> gemm_methods(const Job& job, const Gemm& gemm, size_t tilings);

// Of a kernel that only moves so many bytes.
double guess_pass_seconds(const Gpu& gpu, int64_t bytes);

// Whether the job's products of this dtype may run on tensor cores.
bool allows_tensor_cores(const Job& job, DType dtype);

// Where a library should write the head's result, and the launch that then applies the epilogue, if one must.
Argument library_target(const Job& job, Recipe& recipe);
void finish_library_result(const Job& job, const Argument& target, Recipe& recipe);

void add_library_call(const LibraryCall& call, std::vector<Argument> arguments, Recipe& recipe);

}  // namespace thaw::cuda
