#pragma once

// The data's classes as a model and as the user know them.

#include "train/job.h"
#include "train/loaded_model.h"

namespace thaw::train {

// Numbers the classes as a model that keeps its head does. Throws if the labels do not fit what it gives.
void fit_labels(Dataset& data, const LoadedModel& model, const std::function<void(const std::string&)>& note);

// One for each class, or none if none are given.
std::vector<float> weights_of_classes(const ClassWeights& given, const Dataset& data);

}  // namespace thaw::train
