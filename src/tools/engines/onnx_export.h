#pragma once

// Thaw's own export, for ONNX Runtime to run.

#include "session/export.h"
#include "tools/engines/engine.h"

namespace thaw::tools {

// A file in the cache, for as long as this lives.
class TemporaryExport {
 public:
  TemporaryExport(const Converted& converted, const std::string& cache);
  TemporaryExport(const Job& job, const EngineOptions& options);
  ~TemporaryExport();
  TemporaryExport(const TemporaryExport&) = delete;
  TemporaryExport& operator=(const TemporaryExport&) = delete;

  const std::string& path() const { return path_; }

  // With its weights, if they are in a second file.
  void copy_to(const std::string& destination) const;

 private:
  std::string path_;
  std::shared_ptr<const onnx::Model> model_;  // Held on to only where a copy of the file would not do.
};

}  // namespace thaw::tools
