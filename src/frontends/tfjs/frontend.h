#pragma once

// TensorFlow.js's models: those of layers go to the Keras front end, and graphs to TensorFlow's.

#include "frontends/common/frontend.h"

namespace thaw::tfjs {

// Whether `path` is such a model's JSON, or a folder with it as model.json.
bool is_model(const std::string& path);

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

}  // namespace thaw::tfjs
