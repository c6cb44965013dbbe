#pragma once

// All that a run needs in order to go on, as a .npz. docs/training.md describes the format.

#include <map>
#include <string>
#include <vector>

#include "train/dataset/dataset.h"
#include "train/options.h"
#include "train/ranks.h"
#include "train/results.h"
#include "train/trainable.h"

namespace thaw::train {

// What decides a run's weights, as text. Its length and its device do not.
using Settings = std::map<std::string, std::string>;

Settings settings_of(const Dataset& data, const TrainOptions& options);

// Of types, shapes and elements. It is the same in every release.
std::string fingerprint(const std::vector<Tensor>& tensors);

inline constexpr int64_t kCheckpointVersion = 3;

// Of the data, as a checkpoint of that version has it.
Identity identity_of(const Dataset& data, int64_t version = kCheckpointVersion);

struct Checkpoint {
  Settings settings;
  std::vector<Epoch> epochs;  // The last may be unfinished.
  std::vector<Weight> state;
};

// Atomically.
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);

// Replaces the epochs and the state's values by those in the file, if it exists. Throws if that is of other
// settings, or if the run could not be written there.
void resume(const std::string& path, Checkpoint& run, const Identity& in_file = {});

// What a run chose by default, and keeps when it is resumed, whatever the defaults are by then.
struct EarlierChoices {
  int64_t version = 0;
  std::vector<std::string> weights;
  PixelScale pixels;
};

// Every rank gets those in the leader's checkpoint. Nothing if there is no file at the path.
std::optional<EarlierChoices> earlier_choices(const std::string& path, Ranks ranks);

}  // namespace thaw::train
