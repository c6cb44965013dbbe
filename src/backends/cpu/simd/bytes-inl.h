// Moving between bytes in memory and int32 lanes. Included once per instruction set.

#if defined(THAW_SIMD_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_BYTES_INL_H
#undef THAW_SIMD_BYTES_INL_H
#else
#define THAW_SIMD_BYTES_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
// As a matrix of 4×4. It makes up for packing and unpacking, which keep within each quarter of a vector.
HWY_INLINE __m512i transpose_words(__m512i x) {
  return _mm512_maskz_permutexvar_epi32(
      0xFFFF, _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x);
}
#endif

// The first lanes of a vector, with a byte for each. Memory beyond them is not touched.
class ByteLanes {
 public:
#if HWY_TARGET == HWY_AVX3
  HWY_INLINE explicit ByteLanes(int64_t count) : mask_(hn::FirstN(di, std::min(count, kLanes)).raw) {}

  HWY_INLINE VI load(const uint8_t* from) const {
    return hn::PromoteTo(di, hn::Vec128<uint8_t>{_mm_maskz_loadu_epi8(mask_, from)});
  }
  HWY_INLINE void store(VI value, uint8_t* to) const {
    _mm512_mask_cvtepi32_storeu_epi8(to, mask_, value.raw);
  }

 private:
  __mmask16 mask_;
#else
  HWY_INLINE explicit ByteLanes(int64_t count) : count_(std::min(count, kLanes)) {}

  HWY_INLINE VI load(const uint8_t* from) const {
    return HWY_LIKELY(count_ == kLanes) ? load_all(from) : load_few(from, count_);
  }
  HWY_INLINE void store(VI value, uint8_t* to) const {
    HWY_LIKELY(count_ == kLanes) ? store_all(value, to) : store_few(value, to, count_);
  }

 private:
  using Bytes = hn::Rebind<uint8_t, hn::ScalableTag<int32_t> >;

  HWY_INLINE static VI load_all(const uint8_t* from) { return hn::PromoteTo(di, hn::LoadU(Bytes(), from)); }
  HWY_INLINE static void store_all(VI value, uint8_t* to) {
    hn::StoreU(hn::TruncateTo(Bytes(), hn::BitCast(hn::ScalableTag<uint32_t>(), value)), Bytes(), to);
  }
  // These make no call, which would force the caller's vectors out of their registers.
  HWY_INLINE static VI load_few(const uint8_t* from, int64_t count) {
    uint64_t bytes = 0;
    while (count-- > 0) bytes = bytes << 8 | from[count];
    return load_all(reinterpret_cast<const uint8_t*>(&bytes));
  }
  HWY_INLINE static void store_few(VI value, uint8_t* to, int64_t count) {
    uint64_t bytes = 0;
    store_all(value, reinterpret_cast<uint8_t*>(&bytes));
    for (; count-- > 0; bytes >>= 8) *to++ = static_cast<uint8_t>(bytes);
  }

  int64_t count_;
#endif
};

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
