#pragma once

// TensorFlow Lite's files, for a session.

#include "frontends/common/frontend.h"

namespace thaw::tflite {

// By the mark at its start.
bool is_model(const std::string& path);

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

}  // namespace thaw::tflite
