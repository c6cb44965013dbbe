#pragma once

// Running the frozen part of a model once, and not in every epoch.

#include "train/dataset/dataset.h"
#include "train/loaded_model.h"
#include "train/options.h"
#include "train/ranks.h"

namespace thaw::train {

// The data with the model's features for its inputs. The ranks share the work, and each gets all of it.
// `on_progress` is told what share is done.
Dataset as_features(const LoadedModel& model, const Dataset& data, const TrainOptions& options, Ranks ranks,
                    FunctionRef<void(double)> on_progress);

}  // namespace thaw::train
