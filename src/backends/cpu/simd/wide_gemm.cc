// The register tile for float64 and the integers, which have no epilogue and whose weights are not kept
// packed.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/wide_gemm.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRows = 5;
constexpr int kVectors = kRegisters / 8;

template <class T>
struct Tile {
  // Highway cannot multiply 64-bit integers, but the compiler's own vectors can.
  static constexpr int64_t kCount = std::max<int64_t>(kLanes * sizeof(float), 16) / sizeof(T);
  using Vector [[gnu::vector_size(kCount * sizeof(T))]] = T;
  static constexpr int64_t kWidth = kVectors * kCount;

  static void multiply(const WideProduct& product) {
    for (int64_t top = 0; top < product.rows; top += kRows) {
      const T* a[kRows];
      THAW_UNROLL for (int r = 0; r < kRows; ++r) a[r] =
          static_cast<const T*>(product.a) +
          std::min<int64_t>(top + r, product.rows - 1) * product.a_row_stride;
      Vector sums[kRows][kVectors] = {};
      const auto* b = static_cast<const Vector*>(product.panel);
      for (int64_t k = 0, at = 0; k < product.depth; ++k, at += product.a_column_stride, b += kVectors) {
        THAW_UNROLL for (int r = 0; r < kRows; ++r) {
          THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] += b[v] * a[r][at];
        }
      }
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        Vector row[kVectors];
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = sums[r][v];
        if (top + r < product.rows)
          __builtin_memcpy(static_cast<T*>(product.out) + (top + r) * product.out_stride, row,
                           product.columns * sizeof(T));
      }
    }
  }
};

template <class T>
constexpr WideGemmKernel kKernel = {Tile<T>::kWidth, Tile<T>::multiply};

}  // namespace

WideGemmKernel get_wide_gemm(DType dtype) {
  if (dtype == DType::F64) return kKernel<double>;
  return size_of(dtype) == 4 ? kKernel<uint32_t> : kKernel<uint64_t>;
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

WideGemmKernel wide_gemm_kernel(DType dtype) { return THAW_DISPATCH(get_wide_gemm)(dtype); }

}  // namespace thaw::cpu
#endif
