#include "backends/cpu/simd/byte_depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_depthwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

// For each channel, the bytes of the three rows. The fourth has a weight of zero.
struct Column {
  __m512i words[4];
};

template <int kStep>
void slide_columns(const DepthwiseRow& in_memory) {
  const DepthwiseRow row = in_memory;
  const __m512i padding = _mm512_set1_epi8(static_cast<char>(row.grid.stored_zero())),
                flip = _mm512_set1_epi8(static_cast<char>(row.grid.flip));
  __mmask64 lanes[3];
  THAW_UNROLL for (int y = 0; y < 3; ++y) lanes[y] = row.rows[y] ? _bzhi_u64(~0ULL, row.channels) : 0;

  const auto column_at = [&](int64_t x) THAW_INLINE_LAMBDA {
    __m512i bytes[3];
    THAW_UNROLL for (int y = 0; y < 3; ++y) {
      const bool is_inside = HWY_LIKELY(static_cast<uint64_t>(x) < row.width && row.rows[y]);
      const __m512i stored =
          is_inside ? _mm512_maskz_loadu_epi8(lanes[y], row.rows[y] + x * row.pixel_stride) : padding;
      bytes[y] = transpose_words(_mm512_xor_si512(stored, flip));
    }
    const __m512i top[] = {_mm512_unpacklo_epi8(bytes[0], bytes[1]),
                           _mm512_unpackhi_epi8(bytes[0], bytes[1])},
                  bottom[] = {_mm512_unpacklo_epi8(bytes[2], bytes[2]),
                              _mm512_unpackhi_epi8(bytes[2], bytes[2])};
    return Column{{_mm512_unpacklo_epi16(top[0], bottom[0]), _mm512_unpackhi_epi16(top[0], bottom[0]),
                   _mm512_unpacklo_epi16(top[1], bottom[1]), _mm512_unpackhi_epi16(top[1], bottom[1])}};
  };

  __m512i weights[3][4];
  THAW_UNROLL for (int i = 0; i < 12; ++i) weights[i / 4][i % 4] =
      _mm512_loadu_si512(row.weights + i * kLanes);
  Column left = column_at(row.first_column), middle = column_at(row.first_column + 1);
  for (int64_t pixel = 0, x = row.first_column; pixel < row.pixels; ++pixel, x += kStep) {
    if (kStep == 2) middle = column_at(x + 1);
    const Column right = column_at(x + 2);
    THAW_UNROLL for (int v = 0; v < 4; ++v) {
      __m512i sum = _mm512_setzero_si512();
      const __m512i window[] = {left.words[v], middle.words[v], right.words[v]};
      THAW_UNROLL for (int k = 0; k < 3;
                       ++k) asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(window[k]), "v"(weights[k][v]));
      _mm512_storeu_si512(row.sums + pixel * kDepthwiseBlock + v * kLanes, sum);
    }
    THAW_UNROLL for (int v = 0; v < 4; ++v) {
      left.words[v] = kStep == 1 ? middle.words[v] : right.words[v];
      middle.words[v] = right.words[v];
    }
  }
}

}  // namespace

DepthwiseKernel get_byte_depthwise(int64_t step) { return step == 1 ? slide_columns<1> : slide_columns<2>; }
#else
DepthwiseKernel get_byte_depthwise(int64_t /*step*/) { return nullptr; }
#endif

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

DepthwiseKernel byte_depthwise_kernel(int64_t step) {
  return step <= 2 && has_products_in(Arithmetic::Int8) ? THAW_DISPATCH(get_byte_depthwise)(step) : nullptr;
}

}  // namespace thaw::cpu
#endif
