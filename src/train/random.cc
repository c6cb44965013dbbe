#include "train/random.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace thaw::train {

Random::Random(uint64_t seed, Purpose purpose, uint64_t serial) : state_(seed) {
  state_ = bits() + static_cast<uint64_t>(purpose);
  state_ = bits() + serial;
  state_ = bits();
}

uint64_t Random::bits() {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

double Random::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

// The remainder of 64 bits is biased by less than one part in 2^33.
void Random::shuffle(std::span<int32_t> items) {
  for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[bits() % left]);
}

Tensor glorot_uniform(const Shape& shape, Random& random) {
  Tensor kernel(DType::F32, shape);
  const int64_t fans = kernel.size() / kernel.dim(-1) + kernel.size() / kernel.dim(-2);
  const double limit = std::sqrt(6 / static_cast<double>(fans));
  for (float& weight : kernel.values<float>())
    weight = static_cast<float>((2 * random.uniform() - 1) * limit);
  return kernel;
}

}  // namespace thaw::train
