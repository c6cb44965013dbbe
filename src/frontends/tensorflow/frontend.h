#pragma once

// Frozen graphs, checkpoints and SavedModels, for a session.

#include "frontends/common/frontend.h"

namespace thaw::tf {

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

struct ModelFile;

// For a format that holds a TensorFlow graph in its own way.
std::unique_ptr<frontend::Frontend> open_model(ModelFile file, const LoadOptions& options);

}  // namespace thaw::tf
