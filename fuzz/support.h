#pragma once

// A target may end in a result or in an Error. Anything else is a finding.

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace thaw::fuzz {

// Each target defines this.
void try_input(std::string_view input);

// Writes a file in a folder of this process's own, and returns its path.
std::string write_scratch(const std::string& name, std::string_view contents);

// Returns whether `action` ran to its end.
bool succeeds(FunctionRef<void()> action);

}  // namespace thaw::fuzz
