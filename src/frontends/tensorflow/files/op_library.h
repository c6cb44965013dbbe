#pragma once

// Plug-ins, as thaw/plugin.h describes them.

#include <map>
#include <string>
#include <vector>

struct thaw_op;

namespace thaw::tf {

using CustomOps = std::map<std::string, const thaw_op*, std::less<>>;

// This runs the libraries' code, and they stay loaded. The paths are never searched for.
CustomOps load_op_libraries(const std::vector<std::string>& paths);

}  // namespace thaw::tf
