#include "tools/check/export_check.h"

#include "base/error.h"
#include "io/values.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "tools/check/job.h"
#include "tools/engines/onnx_export.h"

namespace thaw::tools {
namespace {

Tensor in_layout(const Tensor& tensor, const onnx::Terminal& terminal) {
  if (!terminal.as_nchw) return tensor;
  const auto move = [&](const ir::Values&) { return ir::Values{ir::move_axis(ir::constant(tensor), -1, 1)}; };
  return reference::run(*ir::trace({}, {}, move), {})[0];
}

Comparison compare_export(const Converted& converted, const ModelSource& model, const NamedTensors& feeds,
                          const EngineOptions& options, const Tolerance& tolerance) {
  const Model source = Model::load(model.path, model.options);
  std::vector<std::string> outputs;
  for (const Converted::Terminal& output : converted.outputs) outputs.push_back(output.spec.name);
  const NamedTensors computed = source.run(feeds, outputs, {model.options.stop});

  const TemporaryExport exported(converted, options.cache);
  Job job{.model = {exported.path()}, .is_onnx = true};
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

// Returns whether any was lacking.
bool make_up_the_rest(NamedTensors& feeds, const Converted& converted, const Model& model) {
  const size_t given = feeds.size();
  for (const auto& [input, terminal] : converted.inputs) {
    const std::string& tensor = input.tensor;
    if (std::ranges::any_of(feeds,
                            [&](const auto& feed) { return model.describe(feed.first).tensor == tensor; }))
      continue;
    try {
      feeds[input.name] = io::read_value("random", {input.dtype, input.shape});
    } catch (const Error&) {
      fail("--check cannot make up a value for {}, which is {}{}\ngive one with -i NAME=VALUE",
           quote(input.name), name_of(input.dtype.value()), to_string(input.shape.value()));
    }
  }
  return feeds.size() > given;
}

}  // namespace

ExportVerdict check_export(const Converted& converted, const ModelSource& model,
                           const ConvertOptions& conversion, bool examples_are_made_up,
                           const EngineOptions& engines, const GivenTolerance& given) {
  Tolerance tolerance;
  if (std::ranges::any_of(converted.outputs, [](const auto& one) { return one.spec.dtype == DType::F16; }))
    tolerance.rtol = tolerance.scaled_atol = 1e-2;
  given.apply_to(tolerance);
  NamedTensors feeds = conversion.examples;
  feeds.insert(conversion.constants.begin(), conversion.constants.end());
  const bool made_up = make_up_the_rest(feeds, converted, load_to_describe(model)) || examples_are_made_up;

  const Comparison comparison = compare_export(converted, model, feeds, engines, tolerance);
  if (comparison.is_vacuous() && made_up)
    return {fmt::format("nothing was compared: {}", kVacuousComparison)};
  if (!comparison.matches()) return {"ONNX Runtime disagrees with Thaw: " + comparison.mismatch};
  return {"", comparison.relative_error};
}

}  // namespace thaw::tools
