#pragma once

// Apart from tensor.h, because <complex> is slow to compile.
#include <complex>

#include "thaw/dtype.h"

namespace thaw {

template <>
struct DTypeOf<std::complex<float>> {
  static constexpr DType value = DType::C64;
};
template <>
struct DTypeOf<std::complex<double>> {
  static constexpr DType value = DType::C128;
};

}  // namespace thaw
