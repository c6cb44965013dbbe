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

  const TemporaryExport exported(converted, options.cache);
  Job job{.model = {exported.path()}, .is_onnx = true};
  for (const auto& [name, value] : feeds) {
    for (const Converted::Terminal& input : converted.inputs) {
      if (input.spec.tensor == source.describe(name).tensor)
        job.feeds[input.onnx.name] = in_layout(value, input.onnx);
    }
  }
  for (const Converted::Terminal& output : converted.outputs) job.outputs.push_back(output.onnx.name);
  for (const Converted::State& state : converted.states) {
    job.feeds[state.input] = state.initial;
    job.outputs.push_back(state.output);
  }
  Engine runtime(kOnnxRuntime, options);
  // Only a second call shows whether the first has left the right state.
  for (bool is_last = converted.states.empty();; is_last = true) {
    const NamedTensors computed = source.run(feeds, outputs, {model.options.stop});
    NamedTensors expected;
    for (const Converted::Terminal& output : converted.outputs)
      expected[output.onnx.name] = in_layout(computed.at(output.spec.name), output.onnx);
    runtime.load(job);
    const NamedTensors results = runtime.run().outputs;
    if (Comparison comparison = compare(results, expected, tolerance); is_last || !comparison.matches())
      return comparison;
    for (const Converted::State& state : converted.states) job.feeds[state.input] = results.at(state.output);
  }
}

bool is_fed(const std::string& tensor, const NamedTensors& feeds, const Model& model) {
  return std::ranges::any_of(feeds,
                             [&](const auto& feed) { return model.describe(feed.first).tensor == tensor; });
}

Tensor made_up_value(const TensorSpec& input) {
  try {
    return io::read_value("random", {input.dtype, input.shape});
  } catch (const Error&) {
    fail("--check cannot make up a value for {}{}\ngive one with -i NAME=VALUE", quote(input.name),
         input.dtype && input.shape
             ? fmt::format(", which is {}{}", name_of(*input.dtype), to_string(*input.shape))
             : "");
  }
}

// Random numbers seldom suit a tensor in the middle of a model, such as sparse indices. So those where the
// export is cut are computed, from one set of inputs, if the model can run that far.
void compute_the_cut(NamedTensors& feeds, const Converted& converted, const ModelSource& source) {
  try {
    const Model model = Model::load(source.path, source.options);
    std::vector<std::string> inner;
    for (const auto& [input, terminal] : converted.inputs) {
      if (!is_fed(input.tensor, feeds, model) &&
          std::ranges::count(model.inputs(), input.tensor, &TensorSpec::tensor) == 0)
        inner.push_back(input.name);
    }
    if (inner.empty()) return;
    NamedTensors outer = feeds;
    for (const TensorSpec& input : model.inputs()) {
      if (!input.optional && !is_fed(input.tensor, feeds, model)) outer[input.name] = made_up_value(input);
    }
    feeds.merge(model.run(outer, inner, {source.options.stop}));
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
  }
}

// Returns whether any was lacking.
bool make_up_the_rest(NamedTensors& feeds, const Converted& converted, const ModelSource& source) {
  const size_t given = feeds.size();
  compute_the_cut(feeds, converted, source);
  const Model model = load_to_describe(source);
  for (const auto& [input, terminal] : converted.inputs) {
    if (!is_fed(input.tensor, feeds, model)) feeds[input.name] = made_up_value(input);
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
  const bool made_up = make_up_the_rest(feeds, converted, model) || examples_are_made_up;

  const Comparison comparison = compare_export(converted, model, feeds, engines, tolerance);
  if (comparison.is_vacuous() && made_up)
    return {fmt::format("nothing was compared: {}", kVacuousComparison)};
  if (!comparison.matches()) return {"ONNX Runtime disagrees with Thaw: " + comparison.mismatch};
  return {"", comparison.relative_error};
}

}  // namespace thaw::tools
