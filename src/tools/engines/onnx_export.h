#pragma once

// Thaw's own export, for ONNX Runtime to run.

#include "session/export.h"
#include "tools/engines/compare.h"
#include "tools/engines/engine.h"

namespace thaw::tools {

// Returns the path of a file in the cache, which lasts until the next export or the end of the process. A job
// that already names that file is left as it is.
std::string export_job(const Job& job, const EngineOptions& options);

// Copies an export, with its weights if they are in a second file.
void keep_export(const std::string& path, const std::string& destination);

// Runs the export in ONNX Runtime and the model in Thaw, and compares. The feeds are the model's.
Comparison check_export(const Converted& converted, const ModelSource& model, const NamedTensors& feeds,
                        const EngineOptions& options, const Tolerance& tolerance);

}  // namespace thaw::tools
