#include "tools/engines/onnx_export.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "base/error.h"
#include "io/file.h"

namespace thaw::tools {
namespace {

Converted convert_job(const Job& job, int opset, bool fixed_shapes) {
  Selection selection{job.model.path, job.model.options, {}, job.outputs};
  for (const auto& [name, value] : job.feeds)
    selection.inputs.push_back({name, fixed_shapes ? std::optional(value.shape()) : std::nullopt});
  try {
    return convert_to_onnx(selection, {.examples = job.feeds, .opset = opset});
  } catch (const Error& error) {
    if (fixed_shapes || error.kind() != Error::Kind::NeedsStatic) throw;
    return convert_job(job, opset, true);
  }
}

}  // namespace

TemporaryExport::TemporaryExport(const Converted& converted, const std::string& cache) {
  static std::atomic<int> count = 0;
  std::error_code reported_by_save;
  std::filesystem::create_directories(cache + "/onnx", reported_by_save);
  path_ = fmt::format("{}/onnx/thaw-{}-{}.onnx", cache, getpid(), ++count);
  if (!onnx::save(*converted.result.model, path_, false).empty()) model_ = converted.result.model;
}

TemporaryExport::TemporaryExport(const Job& job, const EngineOptions& options)
    : TemporaryExport(convert_job(job, options.opset, job.fixed_shapes), options.cache) {}

TemporaryExport::~TemporaryExport() {
  unlink(path_.c_str());
  if (model_) unlink((path_ + ".data").c_str());
}

void TemporaryExport::copy_to(const std::string& destination) const {
  if (model_) {
    onnx::save(*model_, destination, true);
  } else {
    io::write_file(destination, io::Bytes::of_file(path_).view());
  }
}

}  // namespace thaw::tools
