#pragma once

// A trained net in TensorFlow's ops.

#include <string>
#include <vector>

#include "train/net.h"

namespace thaw::train {

// Writes the net as a SavedModel with variables. Its signature "serving_default" takes float32 "examples" of
// shape [?, example...], and gives "logits" and "probabilities". `weights` are in the order of net.h.
// tf::check_saved_model_folder tells beforehand whether the folder would be refused.
void save_net(const Net& net, const std::vector<Tensor>& weights, const std::string& folder);

}  // namespace thaw::train
