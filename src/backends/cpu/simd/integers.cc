#include "backends/cpu/simd/integers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/integers.cc"
#include <hwy/foreach_target.h>

#include <bit>
#include <cmath>

#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

template <class Number>
HWY_INLINE void gather_run(const uint8_t* from, int64_t count, ByteGrid grid, Number* to) {
  constexpr hn::ScalableTag<Number> numbers;
  constexpr hn::Rebind<uint8_t, hn::ScalableTag<Number>> bytes;
  constexpr int64_t kStep = hn::MaxLanes(numbers);
  const auto put = [=](auto stored, int64_t at) THAW_INLINE_LAMBDA {
    const auto flipped = hn::Xor(stored, hn::Set(bytes, static_cast<uint8_t>(grid.flip)));
    if constexpr (sizeof(Number) == 1) {
      hn::StoreU(flipped, numbers, to + at);
    } else {
      hn::StoreU(hn::Sub(hn::PromoteTo(numbers, flipped), hn::Set(numbers, static_cast<Number>(grid.zero))),
                 numbers, to + at);
    }
  };
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) put(hn::LoadU(bytes, from + i), i);
#if HWY_TARGET == HWY_AVX3
  if (i < count) put(hn::MaskedLoad(hn::FirstN(bytes, count - i), bytes, from + i), i);
#else
  if (i < count && i > 0) return put(hn::LoadU(bytes, from + count - kStep), count - kStep);
  for (; i < count; ++i)
    to[i] = static_cast<Number>(sizeof(Number) == 1 ? from[i] ^ grid.flip : grid.centred(from[i]));
#endif
}

template <class Number>
void gather(const ByteRows& in_memory, float* words, int64_t stride) {
  ByteRows from = in_memory;
  if (sizeof(Number) == 1) from.grid.flip ^= -kLeastLeftByte;
  for (int64_t row = 0; row < from.count; ++row) {
    auto* out = reinterpret_cast<Number*>(words + row * stride);
    for (int64_t run = 0; run < from.runs; ++run, out += from.depth)
      gather_run(from.table ? from.table[run * from.stride + row] : from.a + row * from.stride, from.depth,
                 from.grid, out);
  }
}

// ir::multiply_rounding_twice, as one addition and one shift of the 64-bit product. Both roundings add a
// half, and a negative number takes one back from the second. A factor of a half or more has only the first,
// and its operand is shifted up instead.
class Scaler {
 public:
  HWY_INLINE explicit Scaler(ir::FixedFactor factor)
      : Scaler(hn::Set(di, factor.mantissa), hn::Set(di, factor.exponent)) {}
  HWY_INLINE Scaler(VI mantissas, VI exponents) {
    const VI zero = hn::Zero(di), up = hn::Add(exponents, hn::Set(di, 1));
    up_ = hn::Max(up, zero);
    down_ = hn::Max(hn::Neg(up), zero);
    limit_ = hn::Shr(hn::Set(di, INT32_MAX), up_);
    const VI sign = hn::And(exponents, hn::Set(di, INT32_MIN));
    for (int half = 0; half < kHalves; ++half) {
      mantissas_[half] = to_even(mantissas, half);
      signs_[half] = widen(to_even(sign, half));
      addends_[half] = hn::Add(hn::Shl(hn::Set(du, 1U << 31), widen(to_even(down_, half))),
                               hn::ShiftRight<1>(signs_[half]));
    }
  }

  // Unless kSigned, a negative tie may come out one nearer to zero. Unless kScalesUp, every factor is below a
  // half.
  template <bool kSigned, bool kScalesUp>
  HWY_INLINE VI times(VI x) const {
    if constexpr (kScalesUp) x = hn::Shl(hn::Min(hn::Max(x, hn::Not(limit_)), limit_), up_);
    VU products[kHalves];
    THAW_UNROLL for (int half = 0; half < kHalves; ++half) {
      const VI part = to_even(x, half);
      products[half] = hn::Add(hn::BitCast(du, hn::MulEven(part, mantissas_[half])), addends_[half]);
      if constexpr (kSigned) products[half] = hn::Sub(products[half], hn::And(widen(part), signs_[half]));
    }
    return hn::Shr(high_words(products), down_);
  }

 private:
  static constexpr hn::ScalableTag<uint64_t> du{};
  static constexpr int kHalves = kLanes > 1 ? 2 : 1;
  using VU = hn::Vec<hn::ScalableTag<uint64_t>>;

#if HWY_TARGET == HWY_SCALAR
  static VI to_even(VI x, int /*half*/) { return x; }
  static VU widen(VI x) { return hn::Set(du, static_cast<uint32_t>(hn::GetLane(x))); }
  static VI high_words(const VU* products) {
    return hn::Set(di, static_cast<int32_t>(hn::GetLane(products[0]) >> 32));
  }
#else
  HWY_INLINE static VI to_even(VI x, int half) { return half == 0 ? x : hn::Shuffle2301(x); }
  HWY_INLINE static VU widen(VI x) { return hn::And(hn::BitCast(du, x), hn::Set(du, UINT32_MAX)); }
  HWY_INLINE static VI high_words(const VU* products) {
#if HWY_TARGET == HWY_AVX3
    return VI{_mm512_mask_shuffle_epi32(products[1].raw, 0x5555, products[0].raw, _MM_PERM_CDAB)};
#else
    return hn::OddEven(hn::BitCast(di, products[1]), hn::Shuffle2301(hn::BitCast(di, products[0])));
#endif
  }
#endif

  VI up_, down_, limit_;
  VI mantissas_[kHalves];
  VU signs_[kHalves], addends_[kHalves];
};

// Towards zero. Highway's own conversion spends three more instructions on overflow.
HWY_INLINE VI whole_numbers(V x) {
#if HWY_TARGET == HWY_AVX3
  return VI{_mm512_maskz_cvttps_epi32(0xFFFF, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return VI{_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(di, x);
#endif
}

HWY_INLINE VI within(VI x, ByteRange range) {
  return hn::Add(hn::Min(hn::Max(x, hn::Set(di, range.low)), hn::Set(di, range.high)),
                 hn::Set(di, range.zero));
}

#if HWY_TARGET == HWY_AVX3
// The bytes of four vectors, in under half the instructions that they would take one by one.
HWY_INLINE __m512i four_within(VI a, VI b, VI c, VI e, ByteRange range) {
  const auto above_low = [&](VI x, VI y) THAW_INLINE_LAMBDA {
    return _mm512_subs_epi16(_mm512_packs_epi32(x.raw, y.raw),
                             _mm512_set1_epi16(static_cast<int16_t>(range.low)));
  };
  const __m512i steps = _mm512_min_epu8(_mm512_packus_epi16(above_low(a, b), above_low(c, e)),
                                        _mm512_set1_epi8(static_cast<char>(range.high - range.low)));
  return transpose_words(_mm512_add_epi8(steps, _mm512_set1_epi8(static_cast<char>(range.low + range.zero))));
}
#endif

// A vector of channels goes through all the rows, so that what prepare(channel) gives stays in registers.
template <class Prepare>
HWY_INLINE void store_bytes(const Sums sums, const ByteRange range, uint8_t* out, int64_t stride,
                            Prepare prepare) {
  for (int64_t c = 0; c < sums.channels; c += kLanes) {
    const ByteLanes lanes(sums.channels - c);
    const auto finish = prepare(sums.first_channel + c);
    const float* from = sums.data + c;
    uint8_t* to = out + c;
    int64_t rows = sums.rows;
#if HWY_TARGET == HWY_AVX3
    for (; rows >= 4 && c + kLanes <= sums.channels; rows -= 4, from += 4 * sums.stride, to += 4 * stride) {
      const auto row = [&](int i) THAW_INLINE_LAMBDA { return finish(hn::LoadU(d, from + i * sums.stride)); };
      const auto put = [&](int i, __m128i bytes) THAW_INLINE_LAMBDA {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i * stride), bytes);
      };
      const __m512i all = four_within(row(0), row(1), row(2), row(3), range);
      put(0, _mm512_castsi512_si128(all));
      put(1, _mm512_extracti32x4_epi32(all, 1));
      put(2, _mm512_extracti32x4_epi32(all, 2));
      put(3, _mm512_extracti32x4_epi32(all, 3));
    }
#endif
    for (; rows > 0; --rows, from += sums.stride, to += stride)
      lanes.store(within(finish(hn::LoadU(d, from)), range), to);
  }
}

template <bool kSigned, bool kScalesUp>
void round_twice(const Requantizer& how, const Sums& sums, uint8_t* out, int64_t stride) {
  const auto from = [&](auto integers) THAW_INLINE_LAMBDA {
    store_bytes(sums, how.range, out, stride, [&](int64_t c) THAW_INLINE_LAMBDA {
      const Scaler scaler(hn::LoadU(di, &how.mantissas[c]), hn::LoadU(di, &how.exponents[c]));
      return [=, bias = hn::LoadU(di, &how.bias[c])](V x)
                 THAW_INLINE_LAMBDA { return scaler.times<kSigned, kScalesUp>(hn::Add(integers(x), bias)); };
    });
  };
  if (sums.are_floats) return from([](V x) THAW_INLINE_LAMBDA { return whole_numbers(x); });
  from([](V x) THAW_INLINE_LAMBDA { return hn::BitCast(di, x); });
}

void round_floats(const Requantizer& how, const Sums& sums, uint8_t* out, int64_t stride) {
  store_bytes(sums, how.range, out, stride, [](int64_t) THAW_INLINE_LAMBDA {
    return [](V x) THAW_INLINE_LAMBDA {
      // With 0.5 itself, the sum for the number just below that would round up to 1.
      return whole_numbers(hn::Add(hn::Max(x, splat(-512)), hn::CopySign(splat(0x1.fffffep-2F), x)));
    };
  });
}

// For dense layers, whose products take far longer. The compiler vectorises it.
void round_in_float64(const Requantizer& how, const Sums& sums, uint8_t* out, int64_t stride) {
  const double low = how.range.low, high = how.range.high;
  const int32_t zero = how.range.zero, *const bias = &how.bias[sums.first_channel];
  const double* const factors = &how.factors[sums.first_channel];
  const int64_t channels = sums.channels;
  for (int64_t row = 0; row < sums.rows; ++row, out += stride) {
    const float* const from = sums.data + row * sums.stride;
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) {
      const double scaled = static_cast<int32_t>(std::bit_cast<uint32_t>(from[c]) + bias[c]) * factors[c];
      const double x = scaled < low ? low : scaled > high ? high : scaled;
      out[c] = static_cast<uint8_t>(static_cast<int32_t>(x + std::copysign(0x1.fffffffffffffp-2, x)) + zero);
    }
  }
}

HWY_INLINE VI centred(VI bytes, ByteGrid grid) {
  return hn::Sub(hn::Xor(bytes, hn::Set(di, grid.flip)), hn::Set(di, grid.zero));
}

template <class Function>
HWY_INLINE void map_bytes(const uint8_t* a, const uint8_t* b, uint8_t* out, int64_t count, ByteRange range,
                          Function function) {
  const auto map = [&](const ByteLanes& lanes, int64_t i)
                       THAW_INLINE_LAMBDA { return function(lanes.load(a + i), lanes.load(b + i)); };
  const ByteLanes all(kLanes);
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    _mm512_storeu_si512(
        out + i, four_within(map(all, i), map(all, i + 16), map(all, i + 32), map(all, i + 48), range));
#endif
  for (; i + kLanes <= count; i += kLanes) all.store(within(map(all, i), range), out + i);
  if (const ByteLanes rest(count - i); i < count) rest.store(within(map(rest, i), range), out + i);
}

template <bool kScalesUp>
HWY_INLINE void add_scaled(const ByteSum how, const uint8_t* coarse, const uint8_t* fine, uint8_t* out,
                           int64_t count) {
  const Scaler fine_scaler(how.fine_factor), scaler(how.factor);
  map_bytes(coarse, fine, out, count, how.range, [&](VI x, VI y) THAW_INLINE_LAMBDA {
    const VI a = hn::Mul(centred(x, how.coarse), hn::Set(di, how.coarse_step));
    const VI b =
        fine_scaler.times<true, kScalesUp>(hn::Mul(centred(y, how.fine), hn::Set(di, how.fine_step)));
    return scaler.times<true, kScalesUp>(how.subtracts_fine ? hn::Sub(a, b) : hn::Add(a, b));
  });
}

void add_bytes(const ByteSum& how, const uint8_t* coarse, const uint8_t* fine, uint8_t* out, int64_t count) {
  if (std::max(how.fine_factor.exponent, how.factor.exponent) >= 0)
    return add_scaled<true>(how, coarse, fine, out, count);
  add_scaled<false>(how, coarse, fine, out, count);
}

void multiply_bytes(const ByteProduct& in_memory, const uint8_t* a, const uint8_t* b, uint8_t* out,
                    int64_t count) {
  const ByteProduct how = in_memory;
  const Scaler scaler(how.factor);
  map_bytes(a, b, out, count, how.range, [&](VI x, VI y) THAW_INLINE_LAMBDA {
    return scaler.times<true, true>(hn::Mul(centred(x, how.a), centred(y, how.b)));
  });
}

// A shuffle reads sixteen entries, and gives zero for an index of 128 or more. Only x86's ignores the three
// bits between.
void look_up_bytes(const ByteTable& table, const uint8_t* x, uint8_t* out, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::ScalableTag<uint8_t> bytes;
#if HWY_TARGET == HWY_AVX3
  // With VBMI, it reads 128 entries.
  for (const bool has_vbmi = __builtin_cpu_supports("avx512vbmi"); has_vbmi && i < count;
       i += kLanes * kFloat) {
    const auto lanes = hn::FirstN(bytes, std::min(count - i, kLanes * kFloat));
    const auto index = hn::MaskedLoad(lanes, bytes, x + i);
    const auto from_half = [&](const uint8_t* half) THAW_INLINE_LAMBDA {
      auto entries = hn::LoadU(bytes, half).raw;
      asm volatile("vpermt2b %2, %1, %0"
                   : "+v"(entries)
                   : "v"(index.raw), "v"(hn::LoadU(bytes, half + 64).raw));
      return hn::Vec512<uint8_t>{entries};
    };
    const auto found = hn::IfThenElse(hn::TestBit(index, hn::Set(bytes, 0x80)), from_half(&table[128]),
                                      from_half(table.data()));
    hn::BlendedStore(found, lanes, bytes, out + i);
  }
#endif
  for (; i + kLanes * kFloat <= count; i += kLanes * kFloat) {
    auto left = hn::LoadU(bytes, x + i), found = hn::Zero(bytes);
    THAW_UNROLL for (int first = 0; first < 256; first += 16, left = hn::Sub(left, hn::Set(bytes, 16))) {
      const auto index = hn::SaturatedAdd(left, hn::Set(bytes, 0x70));
      found =
          hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(bytes, &table[first]),
                                                hn::And(index, hn::Set(bytes, HWY_ARCH_X86 ? 0xFF : 0x8F))));
    }
    hn::StoreU(found, bytes, out + i);
  }
#endif
  for (; i < count; ++i) out[i] = table[x[i]];
}

}  // namespace

GatherKernel get_gather(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Int8 ? gather<uint8_t> : gather<int16_t>;
}

decltype(Requantizer::kernel) get_requantizer(const Requantizer& how) {
  if (how.bias.empty()) return round_floats;
  if (how.exponents.empty()) return round_in_float64;
  if (std::ranges::max(how.exponents) >= 0) return round_twice<true, true>;
  return how.range.low < 0 ? round_twice<true, false> : round_twice<false, false>;
}

ByteMaps get_byte_maps() { return {add_bytes, multiply_bytes, look_up_bytes}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

GatherKernel gather_kernel(Arithmetic arithmetic) { return THAW_DISPATCH(get_gather)(arithmetic); }
ByteMaps byte_maps() { return THAW_DISPATCH(get_byte_maps)(); }

ir::FixedFactor factor_for_bytes(double factor) {
  // Beyond this, any sum but zero gives the lowest or the highest byte.
  constexpr int kLargestExponent = 20;
  const auto [mantissa, exponent] = ir::FixedFactor::nearest(factor);
  return {mantissa, mantissa == 0 ? -1 : std::min(exponent, kLargestExponent)};
}

Requantizer::Requantizer(const ir::Requantization& how, std::vector<int32_t> bias_of_each_channel)
    : range(how.zero, how.range), bias(std::move(bias_of_each_channel)), factors(how.factors) {
  factors.resize(bias.size(), factors[0]);
  bias.resize(bias.size() + kMaxPanelWidth);
  factors.resize(bias.size());
  for (size_t c = 0; c < factors.size() && how.rounding == ir::Rounding::Twice; ++c) {
    const auto [mantissa, exponent] = factor_for_bytes(factors[c]);
    mantissas.push_back(mantissa);
    exponents.push_back(exponent);
  }
  kernel = THAW_DISPATCH(get_requantizer)(*this);
}

Requantizer::Requantizer(ByteRange range) : range(range) { kernel = THAW_DISPATCH(get_requantizer)(*this); }

}  // namespace thaw::cpu
#endif
