#pragma once

// The standard library's distributions differ between its makers, and a run must repeat anywhere.

#include <cstdint>
#include <span>

namespace thaw::train {

// SplitMix64. A stream is a pure function of its three arguments.
class Random {
 public:
  enum class Purpose : uint8_t { Weights, Shuffle, Dropout };

  Random(uint64_t seed, Purpose purpose, uint64_t serial);

  uint64_t bits();
  double uniform();  // In [0, 1).
  double normal();
  void shuffle(std::span<int32_t> items);

 private:
  uint64_t state_;
};

}  // namespace thaw::train
