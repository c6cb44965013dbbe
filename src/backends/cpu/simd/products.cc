// The kernels of products whose operands are both computed.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/training.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

// With one load for each FMA, eight sums are just enough to hide its latency. More would leave the level-1
// cache room for too few rows of the panel.
constexpr int kSparseVectors = 8;
constexpr int64_t kSparseWidth = kSparseVectors * kLanes;

int64_t count_nonzeros(const float* x, int64_t count) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; i += kLanes)
    found += hn::CountTrue(d, hn::Not(hn::Eq(Part(count - i).load(x + i), hn::Zero(d))));
  return found;
}

void compress(const float* x, int64_t stride, int64_t first_row, int64_t rows, int64_t columns,
              SparseRows out) {
  const hn::RebindToSigned<decltype(d)> integers;
  constexpr auto kRowBytes = static_cast<int32_t>(kSparseWidth * kFloat);
  const auto first_offsets = hn::Mul(hn::Iota(integers, 0), hn::Set(integers, kRowBytes));
  int64_t end = first_row > 0 ? out.ends[first_row - 1] : 0;
  for (int64_t row = first_row; row < first_row + rows; ++row, x += stride) {
    auto offsets = first_offsets;
    for (int64_t c = 0; c < columns; c += kLanes) {
      const V values = Part(columns - c).load(x + c);
      const auto kept = hn::Not(hn::Eq(values, hn::Zero(d)));
      // CompressStore would be many times slower on AMD's processors.
      hn::StoreU(hn::Compress(values, kept), d, out.values + end);
      hn::StoreU(hn::Compress(offsets, hn::RebindMask(integers, kept)), integers, out.offsets + end);
      end += hn::CountTrue(d, kept);
      offsets = hn::Add(offsets, hn::Set(integers, kLanes * kRowBytes));
    }
    out.ends[row] = static_cast<int32_t>(end);
  }
}

template <int kVectors>
void multiply_sparse_rows(const SparseProduct& product) {
  const auto [ends, offsets, values] = product.a;
  const auto* const panel = reinterpret_cast<const std::byte*>(product.panel);
  const bool starts = product.starts;
  float* out = product.sums;
  int64_t i = 0;
  for (int64_t row = 0; row < product.rows; ++row, out += kSparseWidth) {
    V sums[kVectors];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[v] = starts ? hn::Zero(d) : hn::Load(d, out + v * kLanes);
    }
    THAW_UNROLL for (int at = 0; at < kVectors * kLanes; at += 16)
        __builtin_prefetch(out + kSparseWidth + at, 1);
    for (Fetcher& fetcher : product.fetchers) fetcher.advance();
    for (const int64_t end = ends[row]; i < end; ++i) {
      const auto* b = opaque(reinterpret_cast<const float*>(panel + offsets[i]));
      const V x = splat(values[i]);
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(x, hn::Load(d, b + v * kLanes), sums[v]);
      }
    }
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], d, out + v * kLanes);
  }
}

void multiply_sparse(const SparseProduct& product) {
  static constexpr void (*kByVectors[kSparseVectors])(const SparseProduct&) = {
      multiply_sparse_rows<1>, multiply_sparse_rows<2>, multiply_sparse_rows<3>, multiply_sparse_rows<4>,
      multiply_sparse_rows<5>, multiply_sparse_rows<6>, multiply_sparse_rows<7>, multiply_sparse_rows<8>};
  kByVectors[(product.columns - 1) / kLanes](product);
}

void store_rows(const float* sums, int64_t rows, int64_t columns, const Store& store_in_memory) {
  const Store store = store_in_memory;
  for (int64_t row = 0; row < rows; ++row, sums += kSparseWidth) {
    for (int64_t c = 0; c < columns; c += kLanes) {
      const Part lanes(columns - c);
      const V sum = lanes.load(sums + c);
      store_pixels<1>(&sum, 1, store, row, 1, c, lanes);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void add_outer_tile(const OuterProduct& product, int64_t first_row) {
  float* const out = product.sums + first_row * kVectors * kLanes;
  V sums[kRows * kVectors];
  THAW_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);
  const float *a = product.a + first_row, *b = product.b;
  const int64_t a_stride = product.a_stride;
  for (int64_t k = product.depth; k > 0; --k, a += a_stride, b += kVectors * kLanes) {
    // A short product would otherwise wait for its sums at the end.
    __builtin_prefetch(out + std::min<int64_t>(k - 1, kRows * kVectors - 1) * kLanes, 1);
    V right[kVectors];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(d, b + v * kLanes);
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      const V x = splat(a[r]);
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r * kVectors + v] = hn::MulAdd(x, right[v], sums[r * kVectors + v]);
      }
    }
  }
  THAW_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
    hn::Store(hn::Add(sums[i], hn::Load(d, out + i * kLanes)), d, out + i * kLanes);
  }
}

template <int kVectors>
void add_outer_rows(const OuterProduct& product) {
  constexpr int kRows = kVectors * 8 + kVectors < kRegisters ? 8 : kOuterTileRows;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) {
    for (Fetcher& fetcher : product.fetchers) fetcher.advance();
    add_outer_tile<kRows, kVectors>(product, row);
  }
  for (; row + 4 <= product.rows; row += 4) add_outer_tile<4, kVectors>(product, row);
  for (; row < product.rows; ++row) add_outer_tile<1, kVectors>(product, row);
}

void add_outer(const OuterProduct& product) {
  constexpr int kMost = kRegisters / 8;
  static constexpr OuterKernel kByVectors[] = {add_outer_rows<1>, add_outer_rows<2>,
                                               add_outer_rows<std::min(3, kMost)>, add_outer_rows<kMost>};
  kByVectors[product.columns / kLanes - 1](product);
}

#if HWY_TARGET != HWY_SCALAR
// Four floats from every fourth row.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D{}) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_quads(half, from + hn::MaxLanes(half) * stride, stride),
                       load_quads(half, from, stride));
  }
}

// Of kLanes rows and four columns. The loads move whole quads into place, which leaves only shuffles that
// stay within a quad.
HWY_INLINE void transpose_block(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  V rows[4];
  THAW_UNROLL for (int i = 0; i < 4; ++i) rows[i] =
      load_quads(d, opaque(from + i * from_stride), from_stride);
  const V lower[] = {hn::InterleaveLower(d, rows[0], rows[2]), hn::InterleaveLower(d, rows[1], rows[3])};
  const V upper[] = {hn::InterleaveUpper(d, rows[0], rows[2]), hn::InterleaveUpper(d, rows[1], rows[3])};
  hn::StoreU(hn::InterleaveLower(d, lower[0], lower[1]), d, to);
  hn::StoreU(hn::InterleaveUpper(d, lower[0], lower[1]), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, upper[0], upper[1]), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, upper[0], upper[1]), d, to + 3 * to_stride);
}
#endif

}  // namespace

void transpose_matrix(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                      int64_t to_stride) {
#if HWY_TARGET != HWY_SCALAR
  // A last block that would stick out overlaps the one before instead.
  if (rows >= kLanes && columns >= 4) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      for (int64_t column = 0; column < columns; column += 4) {
        const int64_t r = std::min(row, rows - kLanes), c = std::min(column, columns - 4);
        transpose_block(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
      }
    }
    return;
  }
#endif
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t c = 0; c < columns; ++c) to[c * to_stride + row] = from[row * from_stride + c];
  }
}

bool are_all_finite(const float* x, int64_t count) {
  V poison = hn::Zero(d);
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    const V values = lanes.load(x + i);
    poison = hn::Or(poison, hn::Sub(values, values));
  });
  return hn::AllTrue(d, hn::Eq(poison, poison));
}

SparseKernels get_sparse() { return {kSparseWidth, count_nonzeros, compress, multiply_sparse, store_rows}; }
OuterKernel get_outer() { return add_outer; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

SparseKernels sparse_kernels() { return THAW_DISPATCH(get_sparse)(); }
OuterKernel outer_kernel() { return THAW_DISPATCH(get_outer)(); }
bool all_finite(const float* x, int64_t count) { return THAW_DISPATCH(are_all_finite)(x, count); }

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  THAW_DISPATCH(transpose_matrix)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace thaw::cpu
#endif
