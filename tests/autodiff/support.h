#pragma once

#include "autodiff/gradient.h"
#include "core/support.h"

namespace thaw::test {

// Float64, from (0.15, 0.85).
inline Tensor draw(const Shape& shape, uint64_t seed) {
  Dice dice(seed);
  Tensor drawn(DType::F64, shape);
  for (double& element : drawn.values<double>())
    element = static_cast<double>(dice.between(150'000'000, 850'000'000)) * 1e-9;
  return drawn;
}

// From the graph's parameters to the gradients of the first `count`.
inline GraphPtr gradients_of(const Graph& loss, size_t count) {
  Types types;
  for (Value param : loss.params) types.push_back(param.type());
  return build(types, [&](const Values& x) { return autodiff::differentiate(loss, x, count).gradients; });
}

}  // namespace thaw::test
