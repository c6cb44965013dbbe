#pragma once

// Runs an export in ONNX Runtime and its model in Thaw, and compares.

#include "session/export.h"
#include "tools/check/case_source.h"
#include "tools/engines/launch.h"

namespace thaw::tools {

struct ExportVerdict {
  std::string problem;  // Empty if they agree.
  double relative_error = 0;
};

// The feeds are the conversion's examples and constants, and random ones for the other inputs.
ExportVerdict check_export(const Converted& converted, const ModelSource& model,
                           const ConvertOptions& conversion, bool examples_are_made_up,
                           const EngineOptions& engines, const GivenTolerance& given);

}  // namespace thaw::tools
