#pragma once

// Made-up inputs that NumPy can reproduce.

#include <cstdint>

#include "thaw/tensor.h"

namespace thaw::io {

inline constexpr uint32_t kDefaultSeed = 42;

// 1, 2, 3 and so on, cast to `dtype`.
Tensor ramp(DType dtype, Shape shape);

// float64: np.random.RandomState(seed).random_sample(shape).
Tensor random_uniform(Shape shape, uint32_t seed = kDefaultSeed);

// int64: np.random.RandomState(seed).randint(low, high, shape), for a range below 2^32.
Tensor random_integers(Shape shape, int64_t low, int64_t high, uint32_t seed = kDefaultSeed);

}  // namespace thaw::io
