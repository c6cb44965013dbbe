// Fourier transforms of many signals at once, one in each lane, so that no vector is ever shuffled.
// Stockham's form of the algorithm passes between two buffers and leaves the terms in order.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/fourier.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "backends/cpu/simd/fourier.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

struct Term {
  // An implicit constructor would not be compiled for the instruction set, and could not inline NEON's
  // vector's.
  HWY_INLINE Term() : Term(hn::Zero(d), hn::Zero(d)) {}
  HWY_INLINE Term(V re, V im) : re(re), im(im) {}

  HWY_INLINE Term operator+(Term other) const { return {hn::Add(re, other.re), hn::Add(im, other.im)}; }
  HWY_INLINE Term operator-(Term other) const { return {hn::Sub(re, other.re), hn::Sub(im, other.im)}; }
  HWY_INLINE Term operator*(Root root) const {
    const V c = splat(root.re), s = splat(root.im);
    return {hn::NegMulAdd(im, s, hn::Mul(re, c)), hn::MulAdd(im, c, hn::Mul(re, s))};
  }
  HWY_INLINE Term operator*(float factor) const {
    return {hn::Mul(re, splat(factor)), hn::Mul(im, splat(factor))};
  }
  HWY_INLINE Term times_minus_i() const { return {im, hn::Neg(re)}; }
  HWY_INLINE Term conjugate() const { return {re, hn::Neg(im)}; }

  V re, im;
};

HWY_INLINE Term load(const float* terms, int64_t i) {
  return {hn::Load(d, terms + 2 * i * kLanes), hn::Load(d, terms + (2 * i + 1) * kLanes)};
}

HWY_INLINE void store(Term term, float* terms, int64_t i) {
  hn::Store(term.re, d, terms + 2 * i * kLanes);
  hn::Store(term.im, d, terms + (2 * i + 1) * kLanes);
}

// A transform of kRadix terms. roots[k * step] is the k-th root of that order.
template <int kRadix>
HWY_INLINE void butterfly(Term (&x)[kRadix], const Root* roots, int64_t step) {
  if constexpr (kRadix == 2) {
    x[1] = std::exchange(x[0], x[0] + x[1]) - x[1];
  } else if constexpr (kRadix == 4) {
    const Term a = x[0] + x[2], b = x[0] - x[2], c = x[1] + x[3], e = (x[1] - x[3]).times_minus_i();
    x[0] = a + c, x[1] = b + e, x[2] = a - c, x[3] = b - e;
  } else {
    // Terms k and -k share their cosines, and their sines but for the sign.
    constexpr int kPairs = kRadix / 2;
    Term sums[kPairs], differences[kPairs];
    const Term first = x[0];
    THAW_UNROLL for (int j = 0; j < kPairs; ++j) {
      sums[j] = x[j + 1] + x[kRadix - 1 - j];
      differences[j] = (x[j + 1] - x[kRadix - 1 - j]).times_minus_i();
      x[0] = x[0] + sums[j];
    }
    THAW_UNROLL for (int k = 1; k <= kPairs; ++k) {
      Term even = first, odd;
      THAW_UNROLL for (int j = 0; j < kPairs; ++j) {
        const Root root = roots[(j + 1) * k % kRadix * step];
        even = even + sums[j] * root.re;
        odd = odd + differences[j] * root.im;
      }
      x[k] = even - odd, x[kRadix - k] = even + odd;
    }
  }
}

// `done` is the product of the earlier passes' radices.
template <int kRadix>
void pass(const float* from, int64_t length, int64_t done, const Root* roots, float* to) {
  const int64_t part = length / kRadix;
  for (int64_t start = 0; start < part; start += done) {
    for (int64_t i = 0; i < done; ++i) {
      Term x[kRadix];
      THAW_UNROLL for (int k = 0; k < kRadix; ++k) x[k] = load(from, start + i + k * part);
      butterfly(x, roots, part);
      THAW_UNROLL for (int k = 0; k < kRadix; ++k) {
        store(k == 0 || start == 0 ? x[k] : x[k] * roots[k * start], to, kRadix * start + k * done + i);
      }
    }
  }
}

float* transform(float* terms, int64_t length, const Root* roots, float* spare) {
  for (int64_t done = 1; done < length; std::swap(terms, spare)) {
    const int64_t radix = *std::ranges::find_if(kRadices, [&](int64_t r) { return length / done % r == 0; });
    (radix == 4   ? pass<4>
     : radix == 2 ? pass<2>
     : radix == 3 ? pass<3>
     : radix == 5 ? pass<5>
                  : pass<7>)(terms, length, done, roots, spare);
    done *= radix;
  }
  return terms;
}

// The even samples were the real parts and the odd ones the imaginary parts. The same step also undoes
// itself, between conjugates.
void untangle(const float* from, int64_t half, const Root* roots, float* to) {
  for (int64_t k = 0; k <= half; ++k) {
    const Term a = load(from, k), b = load(from, half - k).conjugate();
    store((a + b + (a - b).times_minus_i() * roots[k]) * 0.5F, to, k);
  }
}

void scale(float* terms, int64_t count, float real_factor, float imaginary_factor) {
  for (int64_t i = 0; i < count; ++i) {
    const Term term = load(terms, i);
    store({hn::Mul(term.re, splat(real_factor)), hn::Mul(term.im, splat(imaginary_factor))}, terms, i);
  }
}

}  // namespace

FourierKernels get_fourier() { return {kLanes, transform, untangle, scale}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

FourierKernels fourier_kernels() { return THAW_DISPATCH(get_fourier)(); }

}  // namespace thaw::cpu
#endif
