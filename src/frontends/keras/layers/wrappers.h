#pragma once

// Running the steps of a network.

#include "frontends/keras/layers/call.h"

namespace thaw::keras {

using Tensors = std::map<std::string, Object>;

// Adds its results to `tensors`, but for those that are there already.
void run_step(Context& context, const Step& step, Tensors& tensors, bool is_training = false);

}  // namespace thaw::keras
