#include "io/generators.h"

#include <bit>
#include <numeric>
#include <random>

#include "base/convert.h"
#include "base/error.h"

namespace thaw::io {

Tensor ramp(DType dtype, Shape shape) {
  Tensor tensor(DType::I64, std::move(shape));
  std::iota(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size(), int64_t{1});
  return convert(tensor, dtype);
}

Tensor random_uniform(Shape shape, uint32_t seed) {
  std::mt19937 stream(seed);
  Tensor tensor(DType::F64, std::move(shape));
  for (double& value : tensor.values<double>()) {
    const uint64_t high = stream() >> 5;
    const uint64_t low = stream() >> 6;
    value = static_cast<double>(high << 26 | low) * 0x1p-53;
  }
  return tensor;
}

Tensor random_integers(Shape shape, int64_t low, int64_t high, uint32_t seed) {
  if (high <= low || high - low > UINT32_MAX) fail("cannot draw integers from {} up to {}", low, high);
  const uint64_t largest = high - low - 1;
  const uint64_t mask = std::bit_ceil(largest + 1) - 1;
  std::mt19937 stream(seed);
  Tensor tensor(DType::I64, std::move(shape));
  for (int64_t& value : tensor.values<int64_t>()) {
    uint64_t draw = stream() & mask;
    while (draw > largest) draw = stream() & mask;
    value = low + static_cast<int64_t>(draw);
  }
  return tensor;
}

}  // namespace thaw::io
