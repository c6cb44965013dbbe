#include "tools/engines/onnx_export.h"

#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "io/file.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::tools {
namespace {

// The latest export of this process.
class Scratch {
 public:
  static Scratch& get() {
    static Scratch scratch;
    return scratch;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { clear(); }

  const std::string& path() const { return path_; }
  const onnx::Model& model() const { return *model_; }

  const std::string& hold(const Converted& converted, const std::string& cache) {
    clear();
    std::error_code reported_by_save;
    std::filesystem::create_directories(cache + "/onnx", reported_by_save);
    path_ = fmt::format("{}/onnx/thaw-{}.onnx", cache, getpid());
    // The weights are held on to only where a copy of the file would not do.
    if (!onnx::save(*converted.result.model, path_, false).empty()) model_ = converted.result.model;
    return path_;
  }

  bool has_data_file() const { return model_ != nullptr; }

 private:
  Scratch() = default;

  void clear() {
    if (!path_.empty()) unlink(path_.c_str());
    if (model_) unlink((path_ + ".data").c_str());
    model_ = nullptr;
  }

  std::string path_;
  std::shared_ptr<const onnx::Model> model_;
};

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

Tensor in_layout(const Tensor& tensor, const onnx::Terminal& terminal) {
  if (!terminal.as_nchw) return tensor;
  const auto move = [&](const ir::Values&) { return ir::Values{ir::move_axis(ir::constant(tensor), -1, 1)}; };
  return reference::run(*ir::trace({}, {}, move), {})[0];
}

}  // namespace

std::string export_job(const Job& job, const EngineOptions& options) {
  if (!job.model.path.empty() && job.model.path == Scratch::get().path()) return job.model.path;
  return Scratch::get().hold(convert_job(job, options.opset, job.fixed_shapes), options.cache);
}

void keep_export(const std::string& path, const std::string& destination) {
  const Scratch& scratch = Scratch::get();
  if (path == scratch.path() && scratch.has_data_file()) {
    onnx::save(scratch.model(), destination, true);
  } else {
    io::write_file(destination, io::Bytes::of_file(path).view());
  }
}

Comparison check_export(const Converted& converted, const ModelSource& model, const NamedTensors& feeds,
                        const EngineOptions& options, const Tolerance& tolerance) {
  const Model source = Model::load(model.path, model.options);
  std::vector<std::string> outputs;
  for (const Converted::Terminal& output : converted.outputs) outputs.push_back(output.spec.name);
  const NamedTensors computed = source.run(feeds, outputs, {model.options.stop});

  Job job{{Scratch::get().hold(converted, options.cache)}};
  for (const auto& [name, value] : feeds) {
    for (const Converted::Terminal& input : converted.inputs) {
      if (input.spec.tensor == source.describe(name).tensor)
        job.feeds[input.onnx.name] = in_layout(value, input.onnx);
    }
  }
  NamedTensors expected;
  for (const Converted::Terminal& output : converted.outputs) {
    job.outputs.push_back(output.onnx.name);
    expected[output.onnx.name] = in_layout(computed.at(output.spec.name), output.onnx);
  }
  Engine runtime(kOnnxRuntime, options);
  runtime.load(job);
  return compare(runtime.run().outputs, expected, tolerance);
}

}  // namespace thaw::tools
