#pragma once

// TensorFlow's random numbers.

#include "ir/ops.h"

namespace thaw::reference {

// Philox's key, and the high and low halves of its counter.
struct PhiloxState {
  uint64_t key;
  uint64_t lane;
  uint64_t block;
};

// The numbers that TensorFlow draws from that state.
Tensor sample(ir::Random::Distribution distribution, DType dtype, const Shape& shape, PhiloxState state);

}  // namespace thaw::reference
