#pragma once

// Reading a list of cases from YAML.

#include <string>
#include <vector>

#include "tools/engines/case.h"

namespace thaw::tools {

// The entries of a manifest in tf2onnx's format, in the file's order. A malformed one is refused with its
// line number. `notes` receives a line for each key that means nothing.
std::vector<Case> read_manifest(const std::string& path, std::vector<std::string>& notes);

}  // namespace thaw::tools
