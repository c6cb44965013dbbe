// `thaw inspect`.

#include "session/inspect.h"

#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "tools/cli/options.h"

namespace thaw::cli {
namespace {

// As one word of a POSIX shell.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || std::strchr("_./:=,@+-", letter);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

constexpr size_t kMargin = 12;

void print_field(std::string_view label, const std::string& text) {
  fmt::print("{:{}}{}\n", label, kMargin, indented(text, kMargin));
}

std::string type_text(const TensorSpec& spec) {
  return std::string(spec.dtype ? name_of(*spec.dtype) : "unknown") +
         (spec.shape ? to_string(*spec.shape) : ", any shape");
}

std::string tensor_table(const std::vector<TensorSpec>& specs) {
  size_t name_width = 0;
  for (const TensorSpec& spec : specs) name_width = std::max(name_width, spec.name.size());
  std::vector<std::string> lines;
  for (const TensorSpec& spec : specs) {
    lines.push_back(fmt::format("{:{}}  {}{}{}", printable(spec.name), name_width, type_text(spec),
                                spec.name == spec.tensor ? "" : "  (" + printable(spec.tensor) + ")",
                                spec.optional ? "  optional" : ""));
  }
  return lines.empty() ? "none" : join(lines, "\n");
}

std::string op_list(const std::vector<Report::OpCount>& ops) {
  constexpr size_t kLineWidth = 100 - kMargin;
  std::vector<std::string> lines = {""};
  for (const Report::OpCount& op : ops) {
    const std::string item = fmt::format("{} {}{}", op.count, op.op, op.supported ? "" : " (unsupported)");
    if (!lines.back().empty() && lines.back().size() + item.size() + 2 > kLineWidth) lines.emplace_back();
    lines.back() += (lines.back().empty() ? "" : ", ") + item;
  }
  return ops.empty() ? "none" : join(lines, ",\n");
}

std::string signature_list(const Report& report) {
  const auto names = [](const std::vector<TensorSpec>& specs) {
    std::vector<std::string> words;
    for (const TensorSpec& spec : specs) words.push_back(spec.name);
    return join(words, ", ");
  };
  std::vector<std::string> lines;
  for (const Signature& signature : report.signatures) {
    lines.push_back(printable(fmt::format("{}({}) -> {}{}", signature.key, names(signature.inputs),
                                          names(signature.outputs),
                                          signature.key == report.signature ? "  (in use)" : "")));
  }
  return join(lines, "\n");
}

// A value that the input accepts, so that the suggested command can be run as it stands.
std::string sample_value(const TensorSpec& input) {
  Shape shape = input.shape.value_or(Shape{1});
  const bool needs_shape = !input.shape || (shape.size() > 1 && !is_static(std::span(shape).subspan(1)));
  // Images need room for their convolutions.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kUnknown) shape[axis] = shape.size() != 4 || axis == 0 ? 1 : axis == 3 ? 3 : 224;
  }
  return (input.dtype == DType::String ? "zeros" : "random") + (needs_shape ? to_string(shape) : "");
}

class Inspect : public Command {
 public:
  Inspect()
      : Command("inspect", "Show what a model is, how to call it, and whatever stops it from running") {}

  void declare(Options& options) override {
    model_.declare(options);
    feeds_.declare_outputs(options);
    options.push_back({"--json", "", "Print the report as JSON", &json_});
    options.push_back({"--ir", "", "Print the program that Thaw recovers from the graph", &ir_});
    model_.declare_timeout(options);
  }

  ExitStatus run() override {
    model_.start_timer();
    if (ir_ && json_) fail("--ir and --json cannot be combined\nuse one at a time");
    if (ir_) {
      fmt::print("{}", program_text(model_.path, model_.load_options(), feeds_.outputs));
      return kDone;
    }
    const Report report = inspect(model_.path, model_.load_options(), feeds_.outputs);
    if (json_) {
      fmt::print("{}\n", report_json(report));
    } else {
      print_facts(report);
      print_verdict(report);
    }
    return kDone;
  }

 private:
  static void print_facts(const Report& report) {
    print_field("model", printable(report.path));
    const std::string& version = report.tensorflow_version;
    print_field("format", report.format + (version.empty() ? "" : ", from TensorFlow " + printable(version)));
    std::vector<std::string> tag_sets;
    for (const auto& tags : report.all_tag_sets) {
      tag_sets.push_back(join(tags, ",") +
                         (tags == report.tags && report.all_tag_sets.size() > 1 ? "  (in use)" : ""));
    }
    if (const std::string tags = join(tag_sets, "\n"); !tags.empty()) print_field("tags", tags);
    if (!report.signatures.empty()) print_field("signatures", signature_list(report));
    print_field("inputs", tensor_table(report.inputs));
    print_field("outputs", tensor_table(report.outputs));
    print_field(
        "size",
        fmt::format("{} parameters, {} nodes{}", report.parameter_count, report.node_count,
                    report.function_count > 0 ? fmt::format(", {} functions", report.function_count) : ""));
    print_field("ops", op_list(report.ops));
  }

  void print_verdict(const Report& report) const {
    for (const Report::Repair& repair : report.repairs) {
      print_field("repair", fmt::format("{} at {}: {}", repair.op, quote(repair.node), repair.action));
    }
    for (const Report::Blocker& blocker : report.blockers) print_field("blocker", blocker.message);
    if (report.blockers.empty()) print_field("try", printable(suggested_command(report)));
  }

  std::string suggested_command(const Report& report) const {
    std::string command = "thaw run";
    const auto add = [&](std::string_view option, const std::string& value) {
      command += fmt::format("{} {}", option, shell_word(value));
    };
    if (!model_.path.empty()) add("", model_.path);
    if (!model_.checkpoint.empty()) add(" --checkpoint", model_.checkpoint);
    if (model_.tags) add(" --tag", *model_.tags);
    if (report.signatures.size() > 1 && report.signature != "serving_default")
      add(" --signature", report.signature);
    for (const std::string& library : model_.op_libraries) add(" --op-library", library);
    for (const TensorSpec& input : report.inputs) {
      if (!input.optional) add(" -i", input.name + "=" + sample_value(input));
    }
    for (const std::string& output : feeds_.outputs) add(" -o", output);
    return command;
  }

  ModelOptions model_;
  FeedOptions feeds_;
  bool json_ = false;
  bool ir_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace thaw::cli
