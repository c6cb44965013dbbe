#pragma once

// The standard library's distributions differ between its makers, and a run must repeat anywhere.

#include <cstdint>
#include <span>

#include "thaw/tensor.h"

namespace thaw::train {

// SplitMix64. A stream is a pure function of its three arguments.
class Random {
 public:
  enum class Purpose : uint8_t { Weights, Shuffle, Dropout, Augmentation };

  Random(uint64_t seed, Purpose purpose, uint64_t serial);

  uint64_t bits();
  double uniform();  // In [0, 1).
  double normal();
  void shuffle(std::span<int32_t> items);

 private:
  uint64_t state_;
};

// A first kernel, as Keras draws it.
Tensor glorot_uniform(const Shape& shape, Random& random);

}  // namespace thaw::train
