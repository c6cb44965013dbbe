#pragma once

#include "support/errors.h"
#include "support/scratch.h"

namespace thaw::tools {

using test::error_of;
using Scratch = test::ScratchFolder;

inline testing::AssertionResult holds(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess() << text;
  return testing::AssertionFailure() << "\"" << part << "\" is not in:\n" << text;
}

}  // namespace thaw::tools
