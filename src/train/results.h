#pragma once

// The losses and metrics of a training run.

#include <cstdint>
#include <optional>
#include <vector>

namespace thaw::train {

// Means over examples.
struct Score {
  double loss = 0;
  double metric = 0;  // The one that goes with the loss.
};

struct Epoch {
  int64_t steps = 0;   // Fewer than Trainer::steps_per_epoch() if TrainOptions::steps cut it short.
  double seconds = 0;  // Of shuffling, gathering and the steps.
  Score training;      // As the steps saw it: with dropout and class weights, and while the weights changed.
  std::optional<Score> validation;  // Not of an epoch that was cut short.
  double validation_seconds = 0;
};

struct Results {
  std::vector<Epoch> epochs;
  std::optional<int64_t> kept_epoch;  // From 0: the one whose weights early stopping has kept.
  std::optional<Score> test;
};

}  // namespace thaw::train
