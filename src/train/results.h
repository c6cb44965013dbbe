#pragma once

// The losses and accuracies of a training run.

#include <cstdint>
#include <optional>
#include <vector>

namespace thaw::train {

// Means over examples. The loss is the cross-entropy.
struct Score {
  double loss = 0;
  double accuracy = 0;
};

struct Epoch {
  int64_t steps = 0;   // Fewer than Trainer::steps_per_epoch() if TrainOptions::steps cut it short.
  double seconds = 0;  // Of shuffling, gathering and the steps.
  Score training;      // As the steps saw it: with dropout, and with weights that were changing.
  std::optional<Score> validation;  // Not of an epoch that was cut short.
  double validation_seconds = 0;
};

struct Results {
  std::vector<Epoch> epochs;
  std::optional<Score> test;
};

}  // namespace thaw::train
