#pragma once

// Which front end reads a path.

#include <memory>
#include <string>

#include "frontends/common/frontend.h"

namespace thaw::session {

// Goes by what the files hold, not by their names. The result is not yet initialised.
std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

}  // namespace thaw::session
