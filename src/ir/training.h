#pragma once

// The composites of a training step. A back end may have a kernel for one, or else follow its definition.

#include <string_view>

#include "ir/graph.h"

namespace thaw::ir {

// Scrambles uint32 values, one to one.
Value mix_bits(Value x);

// (x, key, first, constant float64 rate). Drops element i if mix_bits((first + i) ^ key) < rate * 2^32, and
// scales the rest by 1 / (1 - rate). `key` and `first` are uint32 scalars. It is its own gradient.
Value dropout(Value x, Value key, Value first, double rate);

struct AdamState {
  Value weights;
  Value mean;         // Of the gradients.
  Value mean_square;  // Of the gradients.
};

struct AdamConstants {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
};

// (weights, mean, mean_square, gradient, scalar step_size, constant float64 [beta1, beta2, epsilon]) -> the
// first three, updated. As in TensorFlow, step_size includes both bias corrections.
AdamState adam(const AdamState& state, Value gradient, Value step_size, const AdamConstants& constants);

}  // namespace thaw::ir
