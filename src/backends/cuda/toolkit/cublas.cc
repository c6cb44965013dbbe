// Matrix products by cuBLASLt.

#include <cublasLt.h>

#include <map>
#include <mutex>

#include "backends/cuda/libraries.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

constexpr uint64_t kMaxWorkspace = 32 << 20;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(Error::Kind::Device, fmt::format("cuBLASLt failed: {}", cublasLtGetStatusString(status)));
}

// Handles are thread-safe, and last as long as the process.
cublasLtHandle_t blas_handle(const Gpu& gpu) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[gpu.ordinal];
  if (!handle) check(cublasLtCreate(&handle));
  return handle;
}

cublasLtMatrixLayoutOpaque_t layout_of(const BlasProduct& product, int64_t rows, int64_t columns,
                                       bool is_transposed, int64_t batch_stride) {
  if (is_transposed) std::swap(rows, columns);
  cublasLtMatrixLayoutOpaque_t layout{};
  const auto batches = static_cast<int32_t>(product.batches);
  check(cublasLtMatrixLayoutInit(&layout, product.dtype == DType::F16 ? CUDA_R_16F : CUDA_R_32F, columns,
                                 rows, columns));
  check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                         sizeof batches));
  check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride,
                                         sizeof batch_stride));
  return layout;
}

}  // namespace

// cuBLAS is column-major, so it is asked for the transposed product, of b and a.
std::optional<LibraryCall> plan_blas(const Gpu& gpu, const BlasProduct& product, int choice) {
  const bool is_tf32 = product.allows_tf32 && product.dtype == DType::F32;
  cublasLtMatmulDescOpaque_t how{};
  check(
      cublasLtMatmulDescInit(&how, is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
  for (const auto& [attribute, is_transposed] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, product.transpose_b),
        std::pair(CUBLASLT_MATMUL_DESC_TRANSB, product.transpose_a)}) {
    const int32_t operation = is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    check(cublasLtMatmulDescSetAttribute(&how, attribute, &operation, sizeof operation));
  }
  auto a = layout_of(product, product.rows, product.depth, product.transpose_a, product.batch_stride_a);
  auto b = layout_of(product, product.depth, product.columns, product.transpose_b, product.batch_stride_b);
  auto c = layout_of(product, product.rows, product.columns, false, product.rows * product.columns);

  cublasLtMatmulPreferenceOpaque_t wishes{};
  const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;  // In a fixed order, and in float32.
  check(cublasLtMatmulPreferenceInit(&wishes));
  check(cublasLtMatmulPreferenceSetAttribute(&wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &kMaxWorkspace, sizeof kMaxWorkspace));
  check(cublasLtMatmulPreferenceSetAttribute(&wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions,
                                             sizeof reductions));
  const cublasLtHandle_t handle = blas_handle(gpu);
  std::vector<cublasLtMatmulHeuristicResult_t> found(choice + 1);
  int count = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, &how, &b, &a, &c, &c, &wishes, choice + 1, found.data(), &count);
  if (count <= choice || found[choice].state != CUBLAS_STATUS_SUCCESS) return {};

  const auto enqueue = [=, best = found[choice]](const Stream& stream,
                                                 std::span<const uint64_t> words) mutable {
    const auto at = [&](int i) { return reinterpret_cast<void*>(words[i]); };
    const float one = 1, zero = 0;
    check(cublasLtMatmul(handle, &how, &one, at(1), &b, at(0), &a, &zero, at(2), &c, at(2), &c, &best.algo,
                         at(3), best.workspaceSize, static_cast<cudaStream_t>(stream.handle())));
  };
  return LibraryCall{enqueue, found[choice].workspaceSize};
}

}  // namespace thaw::cuda
