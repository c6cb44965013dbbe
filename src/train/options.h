#pragma once

// The settings of a training run.

#include <cstdint>
#include <string>

#include "thaw/options.h"

namespace thaw::train {

// Both follow Keras's formulas. Adam's other constants are those of ir::AdamConstants.
struct OptimizerOptions {
  enum class Kind : uint8_t { Adam, Sgd };

  Kind kind = Kind::Adam;
  double learning_rate = 0.001;
  double momentum = 0;  // Of SGD.
};

struct TrainOptions {
  int64_t epochs = 5;
  int64_t steps = 0;    // If not 0, the run ends after so many in all, even within an epoch.
  int64_t batch = 100;  // Of all ranks together.
  uint64_t seed = 0;    // Of the shuffling and of dropout.
  bool shuffle = true;
  OptimizerOptions optimizer;
  DeviceOptions device;
  bool profile = false;

  // If not empty, the run continues from this file if it exists, and keeps its state there.
  std::string checkpoint;
  double checkpoint_seconds = 60;    // It is also written after each epoch.
  std::string subject;               // Says what is trained, so that another's checkpoint is refused.
  std::string subject_in_version_1;  // Of the checkpoint's format, if that said it otherwise.
};

// Throws for a value that is out of range.
void check_options(const TrainOptions& options);

}  // namespace thaw::train
