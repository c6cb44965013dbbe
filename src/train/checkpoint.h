#pragma once

// All that a run needs in order to go on, as a .npz. docs/training.md describes the format.

#include <map>
#include <string>
#include <vector>

#include "train/classifier.h"
#include "train/dataset.h"
#include "train/options.h"
#include "train/ranks.h"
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
void resume(const std::string& path, Checkpoint& run, const std::string& subject_in_version_1 = "");

// What a run chose by default, and keeps when it is resumed, whatever the defaults are by then.
struct EarlierChoices {
  std::vector<std::string> weights;
  PixelScale pixels;
};

// Every rank gets those in the leader's checkpoint. Nothing if there is no file at the path.
std::optional<EarlierChoices> earlier_choices(const std::string& path, Ranks ranks);

}  // namespace thaw::train
