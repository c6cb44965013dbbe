#pragma once

// From what the user has asked for to a model and data that fit each other.

#include "train/job.h"
#include "train/loaded_model.h"

namespace thaw::train {

struct Task {
  std::string title;  // The net in full, or the model's path.
  Dataset data;
  std::unique_ptr<TrainableModel> model;
  const LoadedModel* loaded = nullptr;  // The same, unless it is a net.
  TrainOptions options;
};

// Reads the data and the model, and throws for all that can be seen to be wrong before the first step. All
// ranks must call it.
Task prepare_task(const Job& job, Ranks ranks, const std::function<void(const std::string&)>& note);

}  // namespace thaw::train
