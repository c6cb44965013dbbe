#pragma once

// cuBLASLt and cuDNN. `choice` counts through a library's own suggestions, best first; there may be none.

#include <functional>
#include <optional>

#include "backends/cuda/geometry.h"
#include "backends/cuda/gpu.h"

namespace thaw::cuda {

struct LibraryCall {
  // Takes the addresses of the two operands, the result, the workspace, and then any that are optional.
  std::function<void(const Stream&, std::span<const uint64_t>)> enqueue;
  size_t workspace_bytes = 0;
};

// Row-major, and float16 or float32. Sums are float32.
struct BlasProduct {
  DType dtype;
  bool allows_tf32;
  int64_t batches, rows, columns, depth;
  bool transpose_a, transpose_b;
  int64_t batch_stride_a, batch_stride_b;
};
std::optional<LibraryCall> plan_blas(const Gpu& gpu, const BlasProduct& product, int choice);

// Filters are [filter, taps, channel]. The optional operands are the bias and the residual.
struct DnnConvolution {
  ir::Kind kind;  // Conv or one of its gradients.
  Geometry geometry;
  DType dtype;
  bool allows_tf32;
  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;
};
std::optional<LibraryCall> plan_dnn(const Gpu& gpu, const DnnConvolution& convolution, int choice);

}  // namespace thaw::cuda
