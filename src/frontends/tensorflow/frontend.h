#pragma once

// Frozen graphs, checkpoints and SavedModels, for a session.

#include "frontends/common/frontend.h"

namespace thaw::tf {

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

}  // namespace thaw::tf
