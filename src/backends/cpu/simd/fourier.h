#pragma once

// The kernels of the Fourier transforms. A term is a vector of real parts and then one of imaginary parts.

#include <cstdint>

namespace thaw::cpu {

// A length must be a product of these. The first that divides is taken first.
inline constexpr int64_t kRadices[] = {4, 2, 3, 5, 7};

struct Root {
  float re, im;
};

struct FourierKernels {
  int64_t lanes;
  // Forward, with roots[k] = e^(-2 pi i k / length). Returns whichever buffer holds the result.
  float* (*transform)(float* terms, int64_t length, const Root* roots, float* spare);
  // From the terms 0 to `half` of a real signal that was transformed in pairs, to its own. The roots are of
  // the whole length.
  void (*untangle)(const float* from, int64_t half, const Root* roots, float* to);
  void (*scale)(float* terms, int64_t count, float real_factor, float imaginary_factor);
};

FourierKernels fourier_kernels();

}  // namespace thaw::cpu
