// Depthwise convolution, pooling and dilation: one loop, with the vectors along the channels.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the FMA's latency. It divides most networks' widths: 7, 14, 28 and so on.
constexpr int kPixels = 7;

template <WindowFn kFn>
HWY_INLINE V accumulate(V sum, V x, V weight) {
  if constexpr (kFn == WindowFn::Dot) return hn::MulAdd(x, weight, sum);
  if constexpr (kFn == WindowFn::Max) return maximum(sum, x);
  if constexpr (kFn == WindowFn::MaxPlus) return at_least(sum, hn::Add(x, weight));
  return hn::Add(sum, x);
}

// What a pixel's place in the image decides: Mean's divisor, and where the other functions start from.
template <WindowFn kFn>
float seed(const WindowRow& row, int64_t first_column) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  if (kFn == WindowFn::Dot || kFn == WindowFn::Sum) return -0.0F;
  if (kFn == WindowFn::MaxPlus || (kFn == WindowFn::Max && row.cells_with_zeros == 0)) return kLowest;
  int64_t cells = 0;
  for (int64_t x = 0; x < row.columns; ++x) {
    if (static_cast<uint64_t>(first_column + x * row.dilation) < row.width) cells += row.rows;
  }
  if (kFn == WindowFn::Max) return cells < row.cells_with_zeros ? 0 : kLowest;
  return static_cast<float>(std::max(cells, row.cells_with_zeros));
}

HWY_INLINE auto reader_of(const float* /*input*/, const WindowRow& row, int64_t channel) {
  return [lanes = Part(row.channels - channel)](const float* from)
             THAW_INLINE_LAMBDA { return lanes.load(from); };
}

// A byte in the low bits of the float 2^23 adds itself to it.
HWY_INLINE auto reader_of(const uint8_t* /*input*/, const WindowRow& row, int64_t channel) {
  const VI bits = hn::Xor(hn::BitCast(di, splat(0x1p23F)), hn::Set(di, row.grid.flip));
  const V zero = splat(0x1p23F + static_cast<float>(row.grid.zero));
  return [=, lanes = ByteLanes(row.channels - channel)](const uint8_t* from)
             THAW_INLINE_LAMBDA { return hn::Sub(hn::BitCast(d, hn::Xor(lanes.load(from), bits)), zero); };
}

// With the window's width and step known, each input is loaded once for all the pixels that read it. The
// general form, kColumns = 1 and kStep = 0, takes the window's columns one at a time.
template <class Element, WindowFn kFn, int kColumns, int kStep>
void slide(const WindowRow& row_in_memory) {
  constexpr bool kWeighted = kFn == WindowFn::Dot || kFn == WindowFn::MaxPlus;
  constexpr int kSpacing = std::max(kStep, 1);
  constexpr int kLoads = (kPixels - 1) * kSpacing + kColumns;
  const WindowRow row = row_in_memory;
  const auto* const input = static_cast<const Element*>(row.input);
  const int64_t load_step = kStep == 0 ? row.step : 1;
  const int64_t load_stride = load_step * row.pixel_stride;
  const int64_t ahead = kPixels * row.step * row.pixel_stride;

  for (int64_t first = 0; first < row.pixels; first += kPixels) {
    const int64_t pixels = std::min<int64_t>(kPixels, row.pixels - first);
    const int64_t left = row.first_column + first * row.step;
    float seeds[kPixels];
    THAW_UNROLL for (int p = 0; p < kPixels; ++p) seeds[p] = seed<kFn>(row, left + p * row.step);

    // One bit for each load that lies inside the image.
    const int64_t begin = std::clamp<int64_t>(-left, 0, kLoads),
                  end = std::clamp<int64_t>(row.width - left, begin, kLoads);
    const uint32_t inside = (1U << end) - (1U << begin);

    for (int64_t c = 0; c < row.channels; c += kLanes) {
      const Part lanes(row.channels - c);
      const auto load = reader_of(input, row, c);
      V sums[kPixels];
      THAW_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = splat(kFn == WindowFn::Mean ? 0 : seeds[p]);

      for (int64_t y = 0; y < row.rows; ++y) {
        for (int64_t x = 0; x < (kStep == 0 ? row.columns : 1); ++x) {
          V weights[kColumns];
          THAW_UNROLL for (int k = 0; k < kColumns; ++k) {
            weights[k] = kWeighted
                             ? lanes.load(row.weights + (y * row.columns + x + k) * row.weight_stride + c)
                             : hn::Zero(d);
          }
          const int64_t column = left + x * row.dilation;
          int64_t at = opaque(y * row.row_stride + column * row.pixel_stride + c);
          const uint32_t wanted = opaque(inside);
          THAW_UNROLL for (int i = 0; i < kLoads; ++i, at = opaque(at + load_stride)) {
            if (HWY_UNLIKELY(kStep == 0 ? static_cast<uint64_t>(column + i * load_step) >= row.width
                                        : (wanted & 1U << i) == 0))
              continue;
            const V value = load(input + at);
            // Pools do so little with each input that they would wait for memory.
            if constexpr (!kWeighted) __builtin_prefetch(input + at + ahead, 0, 2);
            THAW_UNROLL for (int k = 0; k < kColumns; ++k) {
              const int p = (i - k) / kSpacing;
              if (i >= k && (i - k) % kSpacing == 0 && p < kPixels)
                sums[p] = accumulate<kFn>(sums[p], value, weights[k]);
            }
          }
        }
      }

      if constexpr (kFn == WindowFn::Mean) {
        THAW_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = hn::Div(sums[p], splat(seeds[p]));
      }
      store_pixels<kPixels>(sums, pixels, row.store, first, 1, c, lanes);
    }
  }
}

template <class Element>
WindowKernel choose_slide(WindowFn fn, int64_t columns, int64_t step, int64_t dilation) {
  using enum WindowFn;
  const auto is = [&](int64_t c, int64_t s) {
    return kLanes > 1 && dilation == 1 && columns == c && step == s;
  };
  switch (fn) {
    case Dot:
      if (is(3, 1)) return slide<Element, Dot, 3, 1>;
      if (is(3, 2)) return slide<Element, Dot, 3, 2>;
      if (is(5, 1)) return slide<Element, Dot, 5, 1>;
      if (is(5, 2)) return slide<Element, Dot, 5, 2>;
      if (is(7, 1)) return slide<Element, Dot, 7, 1>;
      return slide<Element, Dot, 1, 0>;
    case Max: return is(3, 2) ? slide<Element, Max, 3, 2> : slide<Element, Max, 1, 0>;
    case Mean: return is(3, 1) ? slide<Element, Mean, 3, 1> : slide<Element, Mean, 1, 0>;
    case Sum: return slide<Element, Sum, 1, 0>;
    case MaxPlus: return slide<Element, MaxPlus, 1, 0>;
  }
  return nullptr;
}

}  // namespace

WindowKernel get_window(WindowFn fn, int64_t columns, int64_t step, int64_t dilation, bool reads_bytes) {
  return (reads_bytes ? choose_slide<uint8_t> : choose_slide<float>)(fn, columns, step, dilation);
}

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

WindowKernel window_kernel(WindowFn fn, int64_t columns, int64_t step, int64_t dilation, bool reads_bytes) {
  return THAW_DISPATCH(get_window)(fn, columns, step, dilation, reads_bytes);
}

}  // namespace thaw::cpu
#endif
