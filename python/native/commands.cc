#include "commands.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "base/stop.h"
#include "base/text.h"
#include "interpreter.h"
#include "io/values.h"
#include "session/inspect.h"
#include "session/results.h"
#include "source.h"
#include "tools/check/export_check.h"
#include "tools/check/job.h"
#include "tools/check/json.h"

namespace thaw::python {
namespace {

using namespace nb::literals;
using tools::EngineOptions;

Selection selection_of(const Source& source, const Names& inputs, const Names& outputs) {
  return {source.path, source.options, parse_inputs(inputs), outputs};
}

Names printable_notes(Names notes) {
  for (std::string& note : notes) note = printable(note);
  return notes;
}

std::string inspect_model(const Source& source, const Names& outputs) {
  std::string json;
  run_interruptibly([&] { json = report_json(inspect(source.path, source.options, outputs)); });
  return json;
}

// Returns the notes, and why the file was not written if the check failed.
std::pair<Names, std::string> convert_model(const Source& source, const Path& output, const Names& inputs,
                                            const Names& outputs, ConvertOptions options,
                                            const nb::dict& constants, const nb::dict& feeds,
                                            bool large_model,
                                            const std::optional<EngineOptions>& checked_by) {
  Lender lender;
  options.constants = lender.lend_all(constants);
  options.examples = lender.lend_all(feeds);
  Names notes;
  std::string problem;
  run_interruptibly([&] {
    const io::OverwriteGuard guard = reserve_results({{output, {".onnx"}}, {output.string() + ".data"}});
    const tools::ModelSource model{source.path, source.options};
    for (NamedTensors* given : {&options.constants, &options.examples}) {
      if (!given->empty()) *given = typed_for(tools::load_to_describe(model), *given);
    }
    const Converted converted = convert_to_onnx(selection_of(source, inputs, outputs), options);
    notes = converted.result.notes;
    if (checked_by) problem = tools::check_export(converted, model, options, false, *checked_by, {}).problem;
    if (problem.empty()) onnx::save(*converted.result.model, output, large_model);
  });
  return {printable_notes(notes), printable(problem)};
}

Names freeze(const Source& source, const Path& output, const Names& inputs, const Names& outputs) {
  Names notes;
  run_interruptibly([&] {
    const io::OverwriteGuard guard = reserve_results({{output, {".pb", ".pbtxt"}}});
    notes = freeze_model(selection_of(source, inputs, outputs), output, io::has_extension(output, ".pbtxt"))
                .notes;
  });
  return printable_notes(notes);
}

// Returns whether it passed, and the report as JSON.
std::pair<bool, std::string> check(const Source& source, const nb::dict& feeds, const Names& outputs,
                                   const Names& against, const Names& tests, std::optional<double> rtol,
                                   std::optional<double> atol, bool offline, const EngineOptions& engines) {
  tools::CaseSource wanted{.model = {source.path, source.options},
                           .outputs = outputs,
                           .tolerance = {rtol, atol},
                           .note = [](const std::string&) {}};
  Lender lender;
  const NamedTensors given = lender.lend_all(feeds);
  if (!given.empty()) wanted.feeds = [&](const Model& model) { return typed_for(model, given); };

  EngineCall call;
  const StopCondition signals = call.stop_condition({}, nb::none());
  // A load that is stopped only fails its case, so the signal has to be remembered.
  bool was_interrupted = false;
  const auto is_interrupted = [&] {
    return was_interrupted = was_interrupted || (signals.cancelled && signals.cancelled());
  };
  // This process loads each model too, and only the engines' own are watched for silence.
  wanted.model.options.stop = {.timeout_seconds = engines.timeout_seconds, .cancelled = is_interrupted};

  std::vector<tools::CheckResult> results;
  run_stoppably({.cancelled = is_interrupted}, [&] {
    tools::Checker checker({.against = against, .engines = engines, .offline = offline});
    for (const tools::Case& one : tools::select_cases(tools::cases_of(wanted), tests)) {
      results.push_back(checker.check(one));
      if (was_interrupted) throw Error(Error::Kind::Stopped, "stopped by a signal");
    }
  });
  return {tools::all_pass(results), tools::check_json(results)};
}

}  // namespace

void define_commands(nb::module_& module) {
  nb::class_<EngineOptions>(module, "Engines")
      .def("__init__",
           [](EngineOptions* self, const Path& program, const Path& own_python, const Path& python) {
             new (self) EngineOptions{.thaw = program, .python = python, .usual_python = own_python};
           });
  nb::class_<ConvertOptions>(module, "ConvertOptions")
      .def("__init__",
           [](ConvertOptions* self, int opset, const Names& inputs_as_nchw, const Names& outputs_as_nchw,
              const Names& input_names, const Names& output_names, bool expose_state) {
             new (self) ConvertOptions{{},           {},    inputs_as_nchw, outputs_as_nchw, input_names,
                                       output_names, false, opset,          expose_state};
           });
  module.def("inspect", inspect_model);
  module.def("convert", convert_model, "source"_a, "output"_a, "inputs"_a, "outputs"_a, "options"_a,
             "constants"_a, "feeds"_a, "large_model"_a, "checked_by"_a.none());
  module.def("freeze", freeze);
  module.def("check", check, "source"_a, "feeds"_a, "outputs"_a, "against"_a, "tests"_a, "rtol"_a.none(),
             "atol"_a.none(), "offline"_a, "engines"_a);
}

}  // namespace thaw::python
