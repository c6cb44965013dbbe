#pragma once

// Saving an oracle's answers as a case.

#include <string>

#include "tools/engines/engine.h"

namespace thaw::tools {

struct RecordOptions {
  EngineOptions engines;
  Tolerance tolerance;
  bool intermediates = false;
  bool tfoptests = false;  // Write that format instead of Thaw's own.
};

struct RecordSummary {
  std::string recorded_with;
  size_t outputs = 0;
  size_t intermediates = 0;
};

// Runs the job in its format's oracle, and makes `folder` a case that holds the model too. The folder must be
// new or empty, and appears whole or not at all.
RecordSummary record(const Job& job, const std::string& folder, const RecordOptions& options);

}  // namespace thaw::tools
