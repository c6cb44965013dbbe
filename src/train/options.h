#pragma once

// The settings of a training run.

#include <cstdint>
#include <string>
#include <vector>

#include "thaw/options.h"
#include "train/dataset/augmentation.h"

namespace thaw::train {

// All follow Keras's formulas. Adam's other constants are those of ir::AdamConstants.
struct OptimizerOptions {
  enum class Kind : uint8_t { Adam, AdamW, Sgd };

  Kind kind = Kind::Adam;
  double learning_rate = 0.001;
  double momentum = 0;  // Of SGD.
  double weight_decay = 0;
  int64_t cosine_steps = 0;  // If not 0, the rate falls to 0 over so many steps.
};

// Fingerprints, so that another run's checkpoint is refused and all ranks have one task.
struct Identity {
  std::string model;
  std::string data;
  std::string test_data;
};

struct TrainOptions {
  int64_t epochs = 5;
  int64_t steps = 0;    // If not 0, the run ends after so many in all, even within an epoch.
  int64_t batch = 100;  // Of all ranks together.
  uint64_t seed = 0;    // Of the shuffling, the augmentation and dropout.
  bool shuffle = true;
  OptimizerOptions optimizer;
  std::vector<float> class_weights;  // For each class, or none.
  Augmentation augmentation;

  // If not 0, the run ends after so many epochs in which the validation loss has not fallen, and its result
  // is the weights of the best epoch.
  int64_t patience = 0;

  DeviceOptions device;
  bool profile = false;

  // If not empty, the run continues from this file if it exists, and keeps its state there.
  std::string checkpoint;
  double checkpoint_seconds = 60;  // It is also written after each epoch.
  Identity identity;
  Identity identity_in_checkpoint;  // As that file's version of the format spells it.
};

// Throws for a value that is out of range.
void check_options(const TrainOptions& options);

}  // namespace thaw::train
