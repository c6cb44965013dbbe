#pragma once

// Saving a fine-tuned model.

#include "frontends/tensorflow/write/saved_model.h"
#include "train/tuning/weights.h"

namespace thaw::train::tuning {

// The model with new values, of any float type, for some weights. A SavedModel in which only variables change
// keeps its graph byte for byte. Anything else keeps the part that its signatures need, and gains a signature
// if it has none. `all` are the model's weights, of which it records the roles.
tf::SavedModel with_weights(const Subject& subject, const std::vector<StoredWeight>& all,
                            const std::vector<StoredWeight>& weights, const std::vector<Tensor>& values);

}  // namespace thaw::train::tuning
