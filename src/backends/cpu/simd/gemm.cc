// The register tile behind every convolution and matrix product.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include <array>
#include <utility>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, one row of the panel and one broadcast must fit in the registers: 6x4 vectors of 32, or 6x2
// of
// 16. Narrower panels take up to eight rows, beyond which the row pointers would not fit.
constexpr int kMaxVectors = kRegisters / 8;
constexpr int kMaxRows = 8;
constexpr int rows_for(int vectors) { return std::min(kMaxRows, (kRegisters - 1 - vectors) / vectors); }

// Walks through a Lookahead, one step for each row of the panel.
struct Prefetcher {
  const char* at;
  int64_t step;
};

Prefetcher spread(Lookahead memory, int64_t steps, const void* harmless) {
  if (memory.bytes == 0 || steps == 0) return {static_cast<const char*>(harmless), 0};
  return {static_cast<const char*>(memory.data), std::min<int64_t>((memory.bytes + steps - 1) / steps, 64)};
}

HWY_INLINE void prefetch_to_l2(const char*& at, int64_t step) {
  __builtin_prefetch(at, 0, 2);
  at += step;
}

template <int kRows, int kVectors>
void multiply_tile(const Product& product, int64_t first_row, Prefetcher* ahead) {
  const Store& store = product.store;
  V sums[kRows][kVectors];
  THAW_UNROLL for (int r = 0; r < kRows; ++r) {
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }

  // What the store needs arrives while the sums are computed.
  const float* target = store.residual ? store.residual : store.out;
  const int64_t target_stride = store.residual ? store.residual_stride : store.out_stride;
  THAW_UNROLL for (int r = 0; r < kRows; ++r) {
    THAW_UNROLL for (int column = 0; column < kVectors * kLanes; column += 16) {
      __builtin_prefetch(target + (first_row + r) * target_stride + column, 0, 2);
    }
  }

  const float* b = product.panel;
  const char* next_b = ahead[0].at;
  const char* next_a = ahead[1].at;
  const int64_t depth = product.depth;
  for (int64_t run = 0; run < product.runs; ++run) {
    // The pointers are to the ends of the rows, so that one index counts up to zero.
    const float* a[kRows];
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      a[r] = depth + (product.a_table
                          ? product.a_table[run * product.a_stride + first_row + r] + product.a_offset
                          : product.a + (first_row + r) * product.a_stride);
    }
    for (int64_t k = -depth; k != 0; ++k, b += kVectors * kLanes) {
      prefetch_to_l2(next_b, ahead[0].step);
      prefetch_to_l2(next_a, ahead[1].step);
      V weights[kVectors];
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(d, b + v * kLanes);
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        const V x = splat(a[r][k]);
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
      }
    }
  }
  ahead[0].at = next_b;
  ahead[1].at = next_a;

  THAW_UNROLL for (int v = 0; v + 1 < kVectors; ++v) {
    const Writer writer(store, v * kLanes, Whole{});
    THAW_UNROLL for (int r = 0; r < kRows; ++r) writer.write(sums[r][v], first_row + r);
  }
  constexpr int64_t kLast = (kVectors - 1) * kLanes;
  const Writer writer(store, kLast, Part(product.columns - kLast));
  THAW_UNROLL for (int r = 0; r < kRows; ++r) writer.write(sums[r][kVectors - 1], first_row + r);
}

using Tile = void (*)(const Product&, int64_t, Prefetcher*);

template <int... kIndex>
constexpr auto make_tiles(std::integer_sequence<int, kIndex...>) {
  constexpr auto vectors = [](int index) { return index / kMaxRows + 1; };
  return std::array<Tile, sizeof...(kIndex)>{
      &multiply_tile<std::min(kIndex % kMaxRows + 1, rows_for(vectors(kIndex))), vectors(kIndex)>...};
}

void multiply(const Product& product) {
  static constexpr auto kTiles = make_tiles(std::make_integer_sequence<int, kMaxRows * kMaxVectors>());
  const int vectors = static_cast<int>((product.columns + kLanes - 1) / kLanes);
  const int64_t tiles = (product.rows + rows_for(vectors) - 1) / rows_for(vectors);
  if (tiles == 0) return;
  const int64_t steps = tiles * product.runs * product.depth;
  Prefetcher ahead[] = {spread(product.next_b, steps, &product), spread(product.next_a, steps, &product)};

  // Rows are shared out evenly: a last tile of one or two would not keep the FMA units busy.
  const int64_t least = product.rows / tiles;
  const int64_t larger = product.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least + (tile < larger);
    kTiles[(vectors - 1) * kMaxRows + rows - 1](product, row, ahead);
    row += rows;
  }
}

// With so few output channels that a panel would be mostly padding, the vectors run along the image's row.
template <int kVectors>
HWY_INLINE void convolve_span(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                              float* out) {
  V sums[kVectors];
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(d);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const V weight = splat(weights[tap]);
    const float* x = input + offsets[tap];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
        hn::MulAdd(hn::LoadU(d, x + v * kLanes), weight, sums[v]);
  }
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, out + v * kLanes);
}

void convolve_row(const float* input, const int64_t* offsets, const float* weights, int64_t taps,
                  int64_t width, float* out) {
  int64_t x = 0;
  for (; x + 7 * kLanes < width; x += 8 * kLanes)
    convolve_span<8>(input + x, offsets, weights, taps, out + x);
  for (; x + 3 * kLanes < width; x += 4 * kLanes)
    convolve_span<4>(input + x, offsets, weights, taps, out + x);
  for (; x + kLanes < width; x += 2 * kLanes) convolve_span<2>(input + x, offsets, weights, taps, out + x);
  if (x < width) convolve_span<1>(input + x, offsets, weights, taps, out + x);
}

}  // namespace

GemmKernels get_gemm() { return {kLanes, kMaxVectors * kLanes, multiply}; }
PlanarKernel get_planar() { return convolve_row; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

HWY_EXPORT(get_gemm);
HWY_EXPORT(get_planar);

GemmKernels gemm_kernels() { return HWY_DYNAMIC_DISPATCH(get_gemm)(); }
PlanarKernel planar_kernel() { return HWY_DYNAMIC_DISPATCH(get_planar)(); }

}  // namespace thaw::cpu
#endif
