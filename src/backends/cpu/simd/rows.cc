#include "backends/cpu/simd/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include <cmath>
#include <utility>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/scalars.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

using ir::BinaryFn;

// Long reductions are halved recursively, so that a sum's rounding error grows only logarithmically.
constexpr int64_t kLongestChain = 64;

template <BinaryFn kFn>
HWY_INLINE V combine_vectors(V a, V b) {
  if constexpr (kFn == BinaryFn::Add) return hn::Add(a, b);
  return kFn == BinaryFn::Max ? maximum(a, b) : minimum(a, b);
}

template <BinaryFn kFn>
HWY_INLINE V fold_short_row(const float* x, int64_t count) {
  const V nothing = splat(kFn == BinaryFn::Add ? 0 : kFn == BinaryFn::Max ? -kInfinity : kInfinity);
  V even = nothing, odd = nothing;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = combine_vectors<kFn>(even, hn::LoadU(d, x + i));
    odd = combine_vectors<kFn>(odd, hn::LoadU(d, x + i + kLanes));
  }
  for (; i < count; i += kLanes) {
    even = combine_vectors<kFn>(even, Part(count - i).load_or(x + i, nothing));
  }
  return combine_vectors<kFn>(even, odd);
}

template <BinaryFn kFn>
V fold_long_row(const float* x, int64_t count) {
  if (count <= kLongestChain * kLanes) return fold_short_row<kFn>(x, count);
  const int64_t half = count / 2 / kLanes * kLanes;
  return combine_vectors<kFn>(fold_long_row<kFn>(x, half), fold_long_row<kFn>(x + half, count - half));
}

template <BinaryFn kFn>
HWY_INLINE float fold_floats(const float* x, int64_t count) {
  const V lanes =
      count <= kLongestChain * kLanes ? fold_short_row<kFn>(x, count) : fold_long_row<kFn>(x, count);
  if (kFn == BinaryFn::Add || !hn::AllTrue(d, hn::Eq(lanes, lanes)))
    return hn::GetLane(hn::SumOfLanes(d, lanes));
  return hn::GetLane(kFn == BinaryFn::Max ? hn::MaxOfLanes(d, lanes) : hn::MinOfLanes(d, lanes));
}

// The lanes are an array, since the compiler may not reorder a loop's operations itself.
template <BinaryFn kFn, class T>
HWY_INLINE T fold_in_lanes(const T* x, int64_t count) {
  constexpr int kCount = 64 / sizeof(T);
  T total = x[0];
  int64_t i = 1;
  if (count >= kCount) {
    T lanes[kCount];
    __builtin_memcpy(lanes, x, sizeof lanes);
    for (i = kCount; i + kCount <= count; i += kCount) {
      THAW_VECTORIZE for (int j = 0; j < kCount; ++j) lanes[j] = combine<kFn>(lanes[j], x[i + j]);
    }
    THAW_UNROLL for (int half = kCount / 2; half > 0; half /= 2) {
      for (int j = 0; j < half; ++j) lanes[j] = combine<kFn>(lanes[j], lanes[j + half]);
    }
    total = lanes[0];
  }
  for (; i < count; ++i) total = combine<kFn>(total, x[i]);
  return total;
}

template <BinaryFn kFn, class T>
void fold_rows(const void* matrix, int64_t rows, int64_t stride, int64_t columns, void* results) {
  const auto* x = static_cast<const T*>(matrix);
  for (T& result : std::span(static_cast<T*>(results), rows)) {
    if constexpr (std::is_same_v<T, float> && kFn != BinaryFn::Mul) {
      result = fold_floats<kFn>(x, columns);
    } else {
      result = fold_in_lanes<kFn>(x, columns);
    }
    x += stride;
  }
}

template <BinaryFn kFn, class T>
void fold_columns(const void* matrix, int64_t rows, int64_t stride, int64_t columns, void* results) {
  const auto* x = static_cast<const T*>(matrix);
  auto* const out = static_cast<T*>(results);
  const auto add_row = [&](const T* row) THAW_INLINE_LAMBDA {
    THAW_VECTORIZE for (int64_t i = 0; i < columns; ++i) out[i] = combine<kFn>(out[i], row[i]);
  };
  if (std::is_same_v<T, float> && kFn == BinaryFn::Add && rows > 4 * kLongestChain) {
    T rest[kMaxFoldedColumns];
    fold_columns<kFn, T>(x, rows / 2, stride, columns, out);
    fold_columns<kFn, T>(x + rows / 2 * stride, rows - rows / 2, stride, columns, rest);
    return add_row(rest);
  }
  std::copy_n(x, columns, out);
  int64_t row = 1;
  for (; row + 4 <= rows; row += 4) {
    const T *a = x + row * stride, *b = a + stride, *c = b + stride, *e = c + stride;
    THAW_VECTORIZE for (int64_t i = 0; i < columns; ++i) {
      out[i] = combine<kFn>(out[i], combine<kFn>(combine<kFn>(a[i], b[i]), combine<kFn>(c[i], e[i])));
    }
  }
  for (; row < rows; ++row) add_row(x + row * stride);
}

template <BinaryFn kFn, class T>
constexpr FoldKernels kFolds = {fold_rows<kFn, T>, fold_columns<kFn, T>};

template <class T>
FoldKernels find_folds(ir::ReduceFn fn) {
  if (fn == ir::ReduceFn::Min) return kFolds<BinaryFn::Min, T>;
  if (fn == ir::ReduceFn::Max) return kFolds<BinaryFn::Max, T>;
  return fn == ir::ReduceFn::Prod ? kFolds<BinaryFn::Mul, T> : kFolds<BinaryFn::Add, T>;
}

template <bool kLargest, class T>
struct Search {
  static constexpr T kWorst = kLargest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();

  static HWY_INLINE bool beats(T a, T b) { return kLargest ? a > b : a < b; }

  // Finds the best value, and then its place.
  static void rows(const void* matrix, int64_t rows, int64_t stride, int64_t columns, void* results) {
    constexpr int64_t kStretch = 32;
    const auto* x = static_cast<const T*>(matrix);
    for (int64_t& winner : std::span(static_cast<int64_t*>(results), rows)) {
      T bests[kStretch];
      std::fill_n(bests, kStretch, kWorst);
      const int64_t whole = columns / kStretch * kStretch;
      for (int64_t i = 0; i < whole; i += kStretch) {
        THAW_VECTORIZE for (int64_t j = 0; j < kStretch; ++j) bests[j] =
            beats(x[i + j], bests[j]) ? x[i + j] : bests[j];
      }
      THAW_UNROLL for (int half = kStretch / 2; half > 0; half /= 2) {
        for (int j = 0; j < half; ++j)
          bests[j] = beats(bests[j + half], bests[j]) ? bests[j + half] : bests[j];
      }
      T best = bests[0];
      for (int64_t i = whole; i < columns; ++i) best = beats(x[i], best) ? x[i] : best;
      winner = best == kWorst ? 0 : find(x, columns, best);
      x += stride;
    }
  }

  static HWY_INLINE int64_t find(const T* x, int64_t count, T wanted) {
    constexpr hn::ScalableTag<T> tag;
    constexpr int64_t kCount = hn::MaxLanes(tag);
    int64_t i = 0;
    for (; i + kCount <= count; i += kCount) {
      const auto found = hn::FindFirstTrue(tag, hn::Eq(hn::LoadU(tag, x + i), hn::Set(tag, wanted)));
      if (found >= 0) return i + found;
    }
    return std::find(x + i, x + count, wanted) - x;
  }

  static void columns(const void* matrix, int64_t rows, int64_t stride, int64_t columns, void* results) {
    const auto* x = static_cast<const T*>(matrix);
    auto* const winners = static_cast<int64_t*>(results);
    T bests[kMaxFoldedColumns];
    std::fill_n(bests, columns, kWorst);
    std::fill_n(winners, columns, 0);
    for (int64_t row = 0; row < rows; ++row, x += stride) {
      THAW_VECTORIZE for (int64_t i = 0; i < columns; ++i) {
        const T value = x[i], best = bests[i];
        const int64_t winner = winners[i];
        winners[i] = beats(value, best) ? row : winner;
        bests[i] = beats(value, best) ? value : best;
      }
    }
  }
};

// Quicker than a maximum that looks for NaN, which a softmax finds in its sum anyway.
HWY_INLINE float largest_number(const float* x, int64_t count) {
  const V nothing = splat(-kInfinity);
  V even = nothing, odd = nothing;
  for_each_vector(count, [&](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    even = std::exchange(odd, at_least(even, lanes.load_or(x + i, nothing)));
  });
  return hn::GetLane(hn::MaxOfLanes(d, hn::Max(even, odd)));
}

// Rows go through each stage together, since a stage of one row would mostly wait for the stage before.
void softmax(const float* x, int64_t rows, int64_t stride, int64_t columns, bool logarithm, float* out) {
  constexpr int64_t kMostRows = 16, kFloatsInCache = 2048;
  const int64_t group = std::clamp<int64_t>(kFloatsInCache / columns, 1, kMostRows);
  for (; rows > 0; rows -= group, x += group * stride, out += group * stride) {
    const int64_t count = std::min(rows, group);
    float largest[kMostRows], sums[kMostRows];
    for (int64_t row = 0; row < count; ++row) largest[row] = largest_number(x + row * stride, columns);
    for (int64_t row = 0, at = 0; row < count; ++row, at += stride) {
      const V shift = splat(largest[row]);
      map_interleaved(x + at, columns, out + at,
                      [=](V logit) THAW_INLINE_LAMBDA { return exp_of_negative(hn::Sub(logit, shift)); });
    }
    for (int64_t row = 0; row < count; ++row)
      sums[row] = fold_floats<BinaryFn::Add>(out + row * stride, columns);
    for (int64_t row = 0, at = 0; row < count; ++row, at += stride) {
      const V shift = splat(largest[row]), norm = splat(logarithm ? std::log(sums[row]) : 1 / sums[row]);
      for_each_vector(columns, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
        lanes.store(logarithm ? hn::Sub(hn::Sub(lanes.load(x + at + i), shift), norm)
                              : hn::Mul(lanes.load(out + at + i), norm),
                    out + at + i);
      });
    }
  }
}

HWY_INLINE void interpolate(const float* a, const float* b, float weight, int64_t count, float* out) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    const V from = lanes.load(a + i);
    lanes.store(hn::Add(from, hn::Mul(hn::Sub(lanes.load(b + i), from), splat(weight))), out + i);
  });
}

void interpolate_pixels(const float* x, int64_t stride, std::span<const reference::ResampleTap> places,
                        int64_t channels, float* out) {
  for (const reference::ResampleTap& place : places) {
    interpolate(x + place.low * stride, x + place.high * stride, place.weight, channels, out);
    out += channels;
  }
}

void copy(const float* x, int64_t stride, int64_t rows, int64_t columns, float* out, int64_t out_stride) {
  for (; rows > 0; --rows, x += stride, out += out_stride) {
    for_each_vector(columns, [=](auto lanes, int64_t i)
                                 THAW_INLINE_LAMBDA { lanes.store(lanes.load(x + opaque(i)), out + i); });
  }
}

void spread(const float* x, int64_t rows, int64_t columns, float* out) {
  for (int64_t row = 0; row < rows; ++row, out += columns) {
    const V value = splat(x[row]);
    for_each_vector(columns, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA { lanes.store(value, out + i); });
  }
}

}  // namespace

FoldKernels get_folds(ir::ReduceFn fn, DType dtype) {
  if (dtype == DType::Bool && fn == ir::ReduceFn::Min) return kFolds<BinaryFn::And, uint8_t>;
  if (dtype == DType::Bool && fn == ir::ReduceFn::Max) return kFolds<BinaryFn::Or, uint8_t>;
  return with_common_type(dtype, [&]<class T>(T) HWY_ATTR { return find_folds<T>(fn); });
}

FoldKernels get_searches(bool largest, DType dtype) {
  return with_common_type(dtype, [&]<class T>(T) HWY_ATTR {
    return largest ? FoldKernels{Search<true, T>::rows, Search<true, T>::columns}
                   : FoldKernels{Search<false, T>::rows, Search<false, T>::columns};
  });
}

RowKernels get_rows() { return {softmax, interpolate, interpolate_pixels, spread, copy}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

FoldKernels fold_kernels(ir::ReduceFn fn, DType dtype) { return THAW_DISPATCH(get_folds)(fn, dtype); }
FoldKernels search_kernels(bool largest, DType dtype) { return THAW_DISPATCH(get_searches)(largest, dtype); }
RowKernels row_kernels() { return THAW_DISPATCH(get_rows)(); }

}  // namespace thaw::cpu
#endif
