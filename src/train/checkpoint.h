#pragma once

// All that a run needs in order to go on, as a .npz. docs/training.md describes the format.

#include <map>
#include <string>
#include <vector>

#include "train/classifier.h"
#include "train/dataset.h"
#include "train/options.h"
#include "train/results.h"

namespace thaw::train {

// What decides a run's weights, as text. Its length and its device do not.
using Settings = std::map<std::string, std::string>;

Settings settings_of(const Dataset& data, const TrainOptions& options);

// Of types, shapes and elements. It is the same in every release.
std::string fingerprint(const std::vector<Tensor>& tensors);

struct Checkpoint {
  Settings settings;
  std::vector<Epoch> epochs;  // The last may be unfinished.
  std::vector<Weight> state;
};

// Atomically.
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);

// Replaces the epochs and the state's values by those in the file, if it exists. Throws if that is of other
// settings, or if the run could not be written there.
void resume(const std::string& path, Checkpoint& run);

}  // namespace thaw::train
