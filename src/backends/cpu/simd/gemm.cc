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
// of 16. Narrower panels take up to eight rows, beyond which the row pointers would not fit.
constexpr int kMaxVectors = kRegisters / 8;
constexpr int kMaxRows = 8;
constexpr int rows_for(int vectors) { return std::min(kMaxRows, (kRegisters - 1 - vectors) / vectors); }

// The inner loop takes this many rows of the panel at a time. Its overhead matters when a sibling hardware
// thread shares the core's front end.
constexpr int kUnroll = 4;

// Walks through a Lookahead, one step for each pass of the inner loop.
template <int kLines>
struct Prefetcher {
  Prefetcher(Lookahead memory, int64_t steps, const void* harmless)
      : at(static_cast<const char*>(memory.bytes > 0 ? memory.data : harmless)),
        step(std::min<int64_t>((memory.bytes + steps) / (steps + 1), kLines * 64)) {}

  HWY_INLINE void advance() {
    THAW_UNROLL for (int line = 0; line < kLines; ++line) __builtin_prefetch(at + line * 64, 0, 2);
    at += step;
  }

  const char* at;
  int64_t step;
};

struct Prefetchers {
  Prefetcher<kMaxVectors> b;
  Prefetcher<2> a;
};

// Each lane of `a` and `b` is two int16, and each of `sum` an int32.
HWY_INLINE void add_products_of_pairs(V& sum, V a, V b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  auto total = sum.raw;
  decltype(total) products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(total), "=&v"(products)
               : "v"(a.raw), "v"(b.raw));
  sum = V{total};
#else
  const auto high = [](V pairs) { return hn::ShiftRight<16>(hn::BitCast(di, pairs)); };
  const auto low = [](V pairs) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(hn::BitCast(di, pairs))); };
  const VI products = hn::Add(hn::Mul(low(a), low(b)), hn::Mul(high(a), high(b)));
  sum = hn::BitCast(d, hn::Add(hn::BitCast(di, sum), products));
#endif
}

// With nearly all registers in use, a sum has to stay in its own. GCC would pick forms of the instruction
// that overwrite a factor, move the sums around, and end by spilling some.
template <Arithmetic kType, int kVectors>
HWY_INLINE void add_product(V& sum, V a, V b) {
  if constexpr (kType == Arithmetic::Int16) return add_products_of_pairs(sum, a, b);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kType == Arithmetic::BFloat16 || kType == Arithmetic::Int8) {
    auto total = sum.raw;
    if constexpr (kType == Arithmetic::BFloat16) {
      asm volatile("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
    } else {
      asm volatile("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
    }
    sum = V{total};
    return;
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (kType == Arithmetic::Int8) {
#if !defined(__ARM_FEATURE_DOTPROD)
    asm volatile(".arch armv8.2-a+crypto+dotprod");  // For the assembler alone, which would refuse the next.
#endif
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
    return;
  }
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // With one vector, AVX-512 has registers to spare, and does better to broadcast as it multiplies.
  if constexpr (kVectors > 1 || HWY_TARGET == HWY_AVX2) {
    auto total = sum.raw;
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw));
    sum = V{total};
    return;
  }
#endif
  sum = hn::MulAdd(a, b, sum);
}

template <Arithmetic kType, int kRows, int kVectors>
HWY_INLINE void accumulate(V (&sums)[kRows][kVectors], const float* const* a, int64_t k, const float* b) {
  V weights[kVectors];
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(d, b + v * kLanes);
  THAW_UNROLL for (int r = 0; r < kRows; ++r) {
    const V x = splat(a[r][k]);
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) add_product<kType, kVectors>(sums[r][v], x, weights[v]);
  }
}

// Calls visit(sum, lanes, offset) for each of a tile's sums, with its offset in a matrix of the given stride.
template <int kRows, int kVectors, class Visitor>
HWY_INLINE void for_each_sum(V (&sums)[kRows][kVectors], int64_t stride, const Part& last, Visitor visit) {
  int64_t row = 0;
  THAW_UNROLL for (int r = 0; r < kRows; ++r, row = opaque(row + stride)) {
    THAW_UNROLL for (int v = 0; v + 1 < kVectors; ++v) visit(sums[r][v], Whole{}, row + v * kLanes);
    visit(sums[r][kVectors - 1], last, row + (kVectors - 1) * kLanes);
  }
}

// From the sums of the bytes' products to those of the numbers that they stand for.
template <int kRows, int kVectors>
HWY_INLINE void dequantize(V (&sums)[kRows][kVectors], const RowScale* rows,
                           ColumnScales<const float> columns) {
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
    const V scale = hn::LoadU(d, columns.scales + v * kLanes);
    const V total = hn::Mul(hn::LoadU(d, columns.sums + v * kLanes), scale);
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      // The row's step comes last, so that a huge input does not overflow on the way.
      const V products = hn::Mul(hn::ConvertTo(d, hn::BitCast(di, sums[r][v])), scale);
      sums[r][v] = hn::MulAdd(products, splat(rows[r].step), hn::Mul(total, splat(rows[r].low)));
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void apply_epilogue(V (&sums)[kRows][kVectors], const Store& store, int64_t first_row,
                               const Part& last) {
  if (store.scale || store.bias) {
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto load = [&](const float* from, float absent) THAW_INLINE_LAMBDA {
        return !from              ? splat(absent)
               : v + 1 < kVectors ? hn::LoadU(d, from + v * kLanes)
                                  : last.load(from + v * kLanes);
      };
      const V scale = load(store.scale, 1), bias = load(store.bias, 0);
      THAW_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(sums[r][v], scale, bias);
    }
  }
  if (store.residual) {
    const float* residual = store.residual + first_row * store.residual_stride;
    for_each_sum(sums, store.residual_stride, last, [=](V& sum, auto lanes, int64_t at) THAW_INLINE_LAMBDA {
      sum = hn::Add(sum, lanes.load(residual + at));
    });
  }
  if (store.low > -kInfinity) {
    const V low = splat(store.low);
    THAW_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] =
        at_least(sums[i / kVectors][i % kVectors], low);
  }
  if (store.high < kInfinity) {
    const V high = splat(store.high);
    THAW_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] =
        at_most(sums[i / kVectors][i % kVectors], high);
  }
  if (store.gate) {
    const float* gate = store.gate + first_row * store.gate_stride;
    for_each_sum(sums, store.gate_stride, last, [=](V& sum, auto lanes, int64_t at) THAW_INLINE_LAMBDA {
      sum = gated(sum, lanes.load(gate + at));
    });
  }
}

template <Arithmetic kType, int kRows, int kVectors>
void multiply_tile(const Product& product, int64_t first_row, Prefetchers& prefetchers) {
  const Store& store = product.store;
  const Part last(product.columns - (kVectors - 1) * kLanes);
  V sums[kRows][kVectors];
  THAW_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);

  // What the store needs arrives while the sums are computed.
  if (!store.in_cache) {
    const int64_t stride = store.residual ? store.residual_stride : store.out_stride;
    const float* target = (store.residual ? store.residual : store.out) + first_row * stride;
    THAW_UNROLL for (int r = 0; r < kRows; ++r, target += stride) {
      THAW_UNROLL for (int c = 0; c < kVectors * kLanes; c += 16) __builtin_prefetch(target + c, 0, 2);
    }
  }

  const float* b = product.panel;
  Prefetchers ahead = prefetchers;
  const int64_t depth = product.depth;
  int64_t place = first_row;
  for (int64_t runs = product.runs; runs > 0; --runs, place += product.a_stride) {
    // The pointers are to the ends of the rows, so that one index counts up to zero.
    const float* a[kRows];
    place = opaque(place);
    if (product.a_table) {
      THAW_UNROLL for (int r = 0; r < kRows; ++r) a[r] =
          product.a_table[place + r] + (product.a_offset + depth);
    } else {
      a[0] = product.a + place * product.a_stride + depth;
      THAW_UNROLL for (int r = 1; r < kRows; ++r) a[r] = a[r - 1] + product.a_stride;
    }
    int64_t k = -depth;
    if constexpr (kLanes > 1 && kRows >= 4) {
      for (; k <= -kUnroll; k += kUnroll) {
        ahead.b.advance();
        ahead.a.advance();
        THAW_UNROLL for (int i = 0; i < kUnroll; ++i, b += kVectors * kLanes)
            accumulate<kType>(sums, a, k + i, b);
      }
    }
    for (; k < 0; ++k, b += kVectors * kLanes) accumulate<kType>(sums, a, k, b);
  }
  prefetchers.a.at = ahead.a.at;
  prefetchers.b.at = ahead.b.at;

  if (has_integer_sums(kType) && product.row_scales)
    dequantize(sums, product.row_scales + first_row, product.column_scales);
  apply_epilogue(sums, store, first_row, last);
  float* out = store.out + first_row * store.out_stride;
  for_each_sum(sums, store.out_stride, last,
               [=](V& sum, auto lanes, int64_t at) THAW_INLINE_LAMBDA { lanes.store(sum, out + at); });
}

using Tile = void (*)(const Product&, int64_t, Prefetchers&);

template <Arithmetic kType, int... kIndex>
constexpr auto make_tiles(std::integer_sequence<int, kIndex...>) {
  constexpr auto vectors = [](int index) { return index / kMaxRows + 1; };
  return std::array<Tile, sizeof...(kIndex)>{
      &multiply_tile<kType, std::min(kIndex % kMaxRows + 1, rows_for(vectors(kIndex))), vectors(kIndex)>...};
}

template <Arithmetic kType>
void multiply(const Product& product) {
  static constexpr auto kTiles = make_tiles<kType>(std::make_integer_sequence<int, kMaxRows * kMaxVectors>());
  const int vectors = static_cast<int>((product.columns + kLanes - 1) / kLanes);
  const int64_t tiles = (product.rows + rows_for(vectors) - 1) / rows_for(vectors);
  if (tiles == 0) return;
  const int64_t steps = tiles * product.runs * (product.depth / kUnroll);
  Prefetchers ahead{{product.next_b, steps, product.panel}, {product.next_a, steps, product.panel}};

  // Rows are shared out evenly: a last tile of one or two would not keep the FMA units busy.
  const int64_t least = product.rows / tiles;
  const int64_t larger = product.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = least + (tile < larger);
    kTiles[(vectors - 1) * kMaxRows + rows - 1](product, row, ahead);
    row += rows;
  }
}

// Unpacked rows of weights, a few at a time, so that the sums are loaded and stored less often.
template <int kRows>
HWY_INLINE void add_rows(const float* const* rows, const float* factors, int64_t columns, float* sums) {
  V x[kRows];
  THAW_UNROLL for (int r = 0; r < kRows; ++r) x[r] = splat(factors[r]);
  for (int64_t c = 0; c < columns; c += kLanes) {
    const Part lanes(columns - c);
    V sum = lanes.load(sums + c);
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(rows[r + kRows] + c, 0, 2);
      sum = hn::MulAdd(x[r], lanes.load(rows[r] + c), sum);
    }
    lanes.store(sum, sums + c);
  }
}

void add_scaled_rows(const float* const* rows, const float* factors, int64_t count, int64_t columns,
                     float* sums) {
  int64_t i = 0;
  for (; i + kRowsAhead <= count; i += kRowsAhead) add_rows<kRowsAhead>(rows + i, factors + i, columns, sums);
  for (; i < count; ++i) add_rows<1>(rows + i, factors + i, columns, sums);
}

// With so few output channels that a panel would be mostly padding, the vectors run along the image's row.
template <int kChannels, int kVectors>
HWY_INLINE void convolve_span(const PlanarRow& row, int64_t x) {
  V sums[kChannels][kVectors];
  THAW_UNROLL for (int i = 0; i < kChannels * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  for (int64_t tap = 0; tap < row.taps; ++tap) {
    const float* from = opaque(row.input + row.offsets[tap] + x);
    V pixels[kVectors];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) pixels[v] = hn::LoadU(d, from + v * kLanes);
    THAW_UNROLL for (int k = 0; k < kChannels; ++k) {
      const V weight = splat(row.weights[tap * kChannels + k]);
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[k][v] = hn::MulAdd(pixels[v], weight, sums[k][v]);
    }
  }
  THAW_UNROLL for (int k = 0; k < kChannels; ++k) {
    THAW_UNROLL for (int v = 0; v < kVectors; ++v)
        hn::StoreU(sums[k][v], d, row.out + k * row.out_stride + x + v * kLanes);
  }
}

template <int kChannels>
void convolve_row(const PlanarRow& row) {
  constexpr int kWide = kChannels == 1 ? 7 : kRegisters / 8;
  int64_t x = 0;
  for (; x + (kWide - 1) * kLanes < row.width; x += kWide * kLanes) convolve_span<kChannels, kWide>(row, x);
  for (; x + kLanes < row.width; x += 2 * kLanes) convolve_span<kChannels, 2>(row, x);
  if (x < row.width) convolve_span<kChannels, 1>(row, x);
}

}  // namespace

float sum_of_products(const float* a, const float* b, int64_t count) {
  // At least 16 sums run side by side, however narrow the vectors are.
  constexpr int kVectors = std::max<int>(16 / kLanes, 2);
  V sums[kVectors];
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(d);
  for (; count >= kVectors * kLanes; count -= kVectors * kLanes) {
    THAW_UNROLL for (int v = 0; v < kVectors; ++v, a += kLanes, b += kLanes) sums[v] =
        hn::MulAdd(hn::LoadU(d, a), hn::LoadU(d, b), sums[v]);
  }
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    sums[0] = hn::MulAdd(lanes.load(a + i), lanes.load(b + i), sums[0]);
  });
  THAW_UNROLL for (int v = 1; v < kVectors; ++v) sums[0] = hn::Add(sums[0], sums[v]);
  return hn::GetLane(hn::SumOfLanes(d, sums[0]));
}

GemmKernels get_gemm(Arithmetic arithmetic) {
  GemmKernels kernels{kLanes, kMaxVectors * kLanes, multiply<Arithmetic::Float32>, add_scaled_rows};
  if (arithmetic == Arithmetic::Int16) kernels.multiply = multiply<Arithmetic::Int16>;
#if HWY_TARGET == HWY_AVX3
  if (arithmetic == Arithmetic::BFloat16) kernels.multiply = multiply<Arithmetic::BFloat16>;
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
  if (arithmetic == Arithmetic::Int8) kernels.multiply = multiply<Arithmetic::Int8>;
#endif
  return kernels;
}

PlanarKernel get_planar(int64_t channels) {
  constexpr PlanarKernel kKernels[kMaxPlanarChannels] = {convolve_row<1>, convolve_row<2>, convolve_row<3>,
                                                         convolve_row<4>};
  return kKernels[channels - 1];
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

float dot_product(const float* a, const float* b, int64_t count) {
  return THAW_DISPATCH(sum_of_products)(a, b, count);
}
GemmKernels gemm_kernels(Arithmetic arithmetic) { return THAW_DISPATCH(get_gemm)(arithmetic); }
PlanarKernel planar_kernel(int64_t channels) { return THAW_DISPATCH(get_planar)(channels); }

}  // namespace thaw::cpu
#endif
