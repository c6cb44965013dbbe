// `thaw convert` and `thaw freeze`. Both take the model as tf2onnx does, too.

#include <utility>

#include "base/error.h"
#include "io/values.h"
#include "session/results.h"
#include "tools/check/export_check.h"
#include "tools/check/job.h"
#include "tools/cli/engine_options.h"

namespace thaw::cli {
namespace {

using Words = std::vector<std::string>;

std::string terminal_type(const TensorSpec& spec, bool as_nchw = false) {
  std::optional<Shape> shape = spec.shape;
  if (shape && as_nchw) std::rotate(shape->begin() + 1, shape->end() - 1, shape->end());
  return std::string(spec.dtype ? name_of(*spec.dtype) : "") + (shape ? to_string(*shape) : "");
}

// What the two commands share.
class Exporter : public Command {
 public:
  using Command::Command;

 protected:
  void declare_selection(Options& options, std::string output_help) {
    model_.declare(options);
    options.push_back({"--output", "FILE", std::move(output_help), &output_});
    options.push_back({"--inputs", "A,B[1,28]",
                       "Where to start, each perhaps with a shape; by default the placeholders", &inputs_});
    options.push_back({"-o,--outputs", "A,B", "Where to end; by default the model's outputs", &outputs_});
    options.push_back({"--graphdef,--input,--saved-model,--keras,--tfjs,--tflite", "MODEL",
                       "The model, as tf2onnx takes it", &flagged_path_});
    options.push_back({"--signature_def", "KEY", "The same as --signature", &model_.signature});
  }

  Selection selection() {
    if (!flagged_path_.empty() && !model_.path.empty())
      fail("both {} and {} name the model\ngive one", quote(model_.path), quote(flagged_path_));
    model_.path += std::exchange(flagged_path_, "");
    if (model_.path.empty() && model_.checkpoint.empty())
      fail("no model was given\nsee `thaw {} --help`", name);
    if (output_.empty()) fail("there is nowhere to write the result\nname a file with --output");
    return {model_.path, model_.load_options(), parse_inputs(inputs_), split_lists(outputs_)};
  }

  ModelOptions model_;
  std::string output_;
  Words inputs_;

 private:
  std::string flagged_path_;
  Words outputs_;
};

class Convert : public Exporter {
 public:
  Convert() : Exporter("convert", "Write a model as ONNX") {}

  void declare(Options& options) override {
    declare_selection(options, "The .onnx file to write");
    options.push_back({"--opset", "N", "13 to 21; by default 15, or the first after it that the model needs",
                       &options_.opset});
    options.push_back(
        {"--inputs-as-nchw", "A,B", "Take these NHWC inputs as NCHW", &options_.inputs_as_nchw});
    options.push_back(
        {"--outputs-as-nchw", "A,B", "Give these NHWC outputs as NCHW", &options_.outputs_as_nchw});
    options.push_back(
        {"--rename-inputs", "A,B", "The inputs' names in ONNX, in order", &options_.input_names});
    options.push_back(
        {"--rename-outputs", "A,B", "The outputs' names in ONNX, in order", &options_.output_names});
    options.push_back({"--use-graph-names", "", "Name tensors as the graph does, not as the signature",
                       &options_.use_graph_names});
    options.push_back({"--expose-state", "", "Make inputs and outputs of the variables that a call changes",
                       &options_.expose_state});
    options.push_back({"--ignore_default", "A,B", "Make inputs of these placeholders that have a default",
                       &ignored_defaults_});
    options.push_back(
        {"--use_default", "A,B", "Keep these defaults, as happens unless asked otherwise", &used_defaults_});
    options.push_back({"--constant", "NAME=VALUE", "Give an input its value now, such as is_training=false",
                       &constants_.inputs});
    options.push_back(
        {"--large_model", "", "Put the weights in FILE.data, as happens past 2 GB", &large_model_});
    options.push_back(
        {"--check", "", "Write it only if ONNX Runtime gives the answers that Thaw does", &check_});
    options.push_back(
        {"-i", "NAME=VALUE", "A feed for --check, as in `thaw run`; by default random", &feeds_.inputs});
    options.push_back({"--feeds", "IN.npz", "Feeds for --check", &feeds_.archive});
    feeds_.declare_formats(options);
    tolerance_.declare(options);
    peers_.declare(options);
  }

  ExitStatus run() override {
    model_.timeout_seconds = peers_.engine_options().timeout_seconds;
    inputs_.insert(inputs_.end(), ignored_defaults_.begin(), ignored_defaults_.end());
    const Selection chosen = selection();
    const io::OverwriteGuard guard = reserve_results({{output_, {".onnx"}}, {output_ + ".data"}});
    const tools::ModelSource source{chosen.path, chosen.load};
    for (Words* list :
         {&options_.inputs_as_nchw, &options_.outputs_as_nchw, &options_.input_names, &options_.output_names})
      *list = split_lists(*list);
    constants_.pixels = feeds_.pixels;
    constants_.table = feeds_.table;
    if (!constants_.inputs.empty()) options_.constants = constants_.read(tools::load_to_describe(source));
    if (!feeds_.inputs.empty() || !feeds_.archive.empty())
      options_.examples = feeds_.for_comparison().read(tools::load_to_describe(source));

    const Converted converted = convert_to_onnx(chosen, options_);
    for (const std::string& note : converted.result.notes) print_note(note);
    if (check_ && !matches(converted, source)) return kCheckFailed;
    const std::string data_path = onnx::save(*converted.result.model, output_, large_model_);
    fmt::print("wrote {}{}: opset {}, {} nodes\n", printable(output_),
               data_path.empty() ? "" : " and " + printable(data_path), converted.result.opset,
               converted.result.node_count);
    for (const auto* terminals : {&converted.inputs, &converted.outputs}) {
      for (const Converted::Terminal& one : *terminals) {
        fmt::print("{:<7} {}  {}\n", terminals == &converted.inputs ? "input" : "output",
                   printable(one.onnx.name), terminal_type(one.spec, one.onnx.as_nchw));
      }
    }
    for (const auto& [input, output, initial] : converted.states)
      fmt::print("state   {} -> {}  {}{}\n", printable(input), printable(output), name_of(initial.dtype()),
                 to_string(initial.shape()));
    return kDone;
  }

 private:
  bool matches(const Converted& converted, const tools::ModelSource& source) const {
    const tools::ExportVerdict verdict = tools::check_export(
        converted, source, options_, feeds_.are_made_up(), peers_.engine_options(), tolerance_.parse());
    if (verdict.problem.empty()) {
      fmt::print("ONNX Runtime agrees with Thaw, to a relative error of {:.1e}\n", verdict.relative_error);
    } else {
      print_error(fmt::format("{}\n{} was not written", verdict.problem, quote(output_)));
    }
    return verdict.problem.empty();
  }

  ConvertOptions options_;
  FeedOptions constants_;
  FeedOptions feeds_;
  PeerOptions peers_;
  ToleranceOptions tolerance_;
  Words ignored_defaults_;
  Words used_defaults_;
  bool large_model_ = false;
  bool check_ = false;
};

class Freeze : public Exporter {
 public:
  Freeze() : Exporter("freeze", "Write a model as one GraphDef, with constants for its variables") {}

  void declare(Options& options) override {
    declare_selection(options, "The file to write: text if it ends in .pbtxt, and otherwise binary");
    options.push_back({"--text", "", "Write text whatever the name", &as_text_});
    model_.declare_timeout(options);
  }

  ExitStatus run() override {
    model_.start_timer();
    const Selection chosen = selection();
    const io::OverwriteGuard guard = reserve_results({{output_, {".pb", ".pbtxt"}}});
    const FrozenFile frozen = freeze_model(chosen, output_, as_text_ || io::has_extension(output_, ".pbtxt"));
    for (const std::string& note : frozen.notes) print_note(note);
    fmt::print("wrote {}: {} nodes, of which {} were variables\n", printable(output_), frozen.node_count,
               frozen.variable_count);
    for (const auto* specs : {&frozen.inputs, &frozen.outputs}) {
      for (const TensorSpec& spec : *specs) {
        const bool is_renamed = spec.name != spec.tensor && spec.name + ":0" != spec.tensor;
        fmt::print("{:<7} {}{}\n", specs == &frozen.inputs ? "input" : "output", printable(spec.tensor),
                   is_renamed ? fmt::format("  (was {})", printable(spec.name)) : "");
      }
    }
    return kDone;
  }

 private:
  bool as_text_ = false;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }
std::unique_ptr<Command> freeze_command() { return std::make_unique<Freeze>(); }

}  // namespace thaw::cli
