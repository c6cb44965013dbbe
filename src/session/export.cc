#include "session/export.h"

#include <set>

#include "base/error.h"
#include "base/stop.h"
#include "frontends/tensorflow/files/text_format.h"
#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "passes/passes.h"
#include "reference/interpreter.h"

namespace thaw {
namespace {

using tf::Endpoint;

constexpr size_t kTriedRanks = 7;
constexpr size_t kMostInputsWithoutRank = 3;  // Each multiplies the number of trials.

std::string joined(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : separator).append(word);
  return text;
}

// A selection with its names resolved.
class Subject {
 public:
  // Tensors inside a model's functions can be named once those are inlined.
  Subject(const Selection& selection, const NamedTensors& constants, bool inlines)
      : stop(selection.load.stop),
        file(read(selection, inlines)),
        importer(file, reference::folding()),
        interface(file, importer.index(), selection.load.signature) {
    const std::vector<std::string>& names =
        selection.outputs.empty() ? interface.default_fetches() : selection.outputs;
    if (names.empty()) fail("the model has no evident results\nname the tensors to keep with --outputs");
    for (const std::string& name : names) {
      fetches.push_back(interface.find_fetch(name));
      outputs.push_back({name, tensor_name(fetches.back())});
    }
    for (const auto& [name, value] : constants) fixed.push_back({interface.find_feed(name), {}, value});
    choose_inputs(selection);
  }

  // Those of the inputs, and then those of the constants.
  std::vector<Endpoint> feeds() const {
    std::vector<Endpoint> all;
    for (const TensorSpec& input : inputs) all.push_back(importer.index().resolve(input.tensor));
    for (const tf::Feed& feed : fixed) all.push_back(feed.endpoint);
    return all;
  }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names;
    for (const TensorSpec& output : outputs) names.push_back(output.name);
    return names;
  }

  const StopCondition stop;
  const tf::ModelFile file;
  tf::Importer importer;
  const tf::Interface interface;
  std::vector<Endpoint> fetches;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<tf::Feed> fixed;
  std::vector<std::string> notes;

 private:
  static tf::ModelFile read(const Selection& selection, bool inlines) {
    tf::ModelFile file = tf::load_file(selection.path, selection.load);
    std::vector<std::string> tensors = selection.outputs;
    for (const Selection::Input& input : selection.inputs) tensors.push_back(input.name);
    const tf::NodeIndex index(file.graph);
    for (const std::string& name : tensors) inlines |= tf::is_inside_call(index, name);
    for (const tf::Signature& signature : file.signatures) {
      for (const tf::TensorInfo& output : signature.outputs) tensors.push_back(output.tensor);
    }
    if (inlines) tf::inline_calls(file.graph, tensors);
    return file;
  }

  void add_input(const std::string& name, const std::optional<Shape>& shape) {
    if (std::ranges::count(feeds(), interface.find_feed(name)) > 0) return;
    TensorSpec& spec = inputs.emplace_back(interface.describe(name));
    if (shape) spec.shape = shape;
  }

  void choose_inputs(const Selection& selection) {
    std::string unknown;
    for (const Selection::Input& input : selection.inputs) {
      try {
        interface.find_feed(input.name);
      } catch (const Error& error) {
        unknown = error.what();
        notes.push_back(fmt::format("the model has no input {}, so it is left out", quote(input.name)));
        continue;
      }
      add_input(input.name, input.shape);
    }
    const size_t named = inputs.size();
    const bool is_whole_signature = interface.signature() && selection.outputs.empty() && named == 0;
    for (const TensorSpec& input : is_whole_signature ? interface.inputs() : std::vector<TensorSpec>()) {
      if (!input.optional) add_input(input.name, {});
    }
    const tf::NodeIndex& index = importer.index();
    const std::vector<const tf::NodeDef*> needed = tf::nodes_between(index, feeds(), fetches);
    for (const TensorSpec& input : interface.inputs_for(output_names())) {
      if (!input.optional && std::ranges::binary_search(needed, index.resolve(input.tensor).node))
        add_input(input.name, {});
    }
    // tf2onnx passes over a name that is not in the graph, unless it may be a slip for a needed one.
    if (!unknown.empty() && inputs.size() > named) fail("{}", unknown);
    if (is_whole_signature) return;

    std::set<Endpoint> read(fetches.begin(), fetches.end());
    for (const tf::NodeDef* node : needed) {
      for (const std::string& name : node->inputs) read.insert(index.resolve(name));
    }
    for (size_t i = named; i-- > 0;) {
      const Endpoint fed = index.resolve(inputs[i].tensor);
      if (read.contains(fed) || read.contains({fed.node, tf::kControl})) continue;
      notes.push_back(
          fmt::format("the outputs do not depend on {}, so it is left out", quote(inputs[i].name)));
      inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(i));
    }
  }
};

DType dtype_of_input(const TensorSpec& input) {
  if (!input.dtype) fail("the dtype of {} is not known\ncut the graph at another tensor", quote(input.name));
  return *input.dtype;
}

tf::Request request_for(const Subject& subject) {
  tf::Request request;
  for (const TensorSpec& input : subject.inputs) {
    const ir::Type type = {dtype_of_input(input), input.shape.value_or(Shape())};
    request.feeds.push_back({subject.importer.index().resolve(input.tensor), type});
  }
  request.feeds.insert(request.feeds.end(), subject.fixed.begin(), subject.fixed.end());
  subject.interface.complete(request, subject.output_names());
  return request;
}

[[noreturn]] void ask_for_ranks(const std::vector<TensorSpec*>& inputs) {
  std::vector<std::string> names;
  for (const TensorSpec* input : inputs) names.push_back(quote(input->name));
  fail(
      "ONNX needs the rank of {0}, which the model neither declares nor implies\n"
      "give a shape, as in --inputs '{1}[-1,784]' or for a scalar --inputs '{1}[]', or a value with "
      "--constant",
      joined(names, " and "), inputs[0]->name);
}

// Another error leaves it open, as when more must be known.
bool is_rejected(Subject& subject) {
  try {
    subject.importer.import(request_for(subject));
    return false;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
    return error.kind() == Error::Kind::BadInput;
  }
}

// Gives the inputs that have no rank the only ones that the graph accepts.
void derive_ranks(Subject& subject) {
  std::vector<TensorSpec*> open;
  for (TensorSpec& input : subject.inputs) {
    if (!input.shape) open.push_back(&input);
  }
  if (open.empty()) return;
  if (open.size() > kMostInputsWithoutRank) ask_for_ranks(open);
  // The digits of a trial's number are the ranks. Returns false after the last.
  const auto set_ranks = [&](size_t trial) {
    for (TensorSpec* input : open) {
      input->shape = Shape(trial % kTriedRanks, kUnknown);
      trial /= kTriedRanks;
    }
    return trial == 0;
  };
  std::optional<size_t> accepted;
  for (size_t trial = 0; set_ranks(trial); ++trial) {
    if (is_rejected(subject)) continue;
    if (accepted) ask_for_ranks(open);
    accepted = trial;
  }
  // If all fail, the import will say why.
  set_ranks(accepted.value_or(1));
}

std::vector<Converted::Terminal> terminals_for(const std::vector<TensorSpec>& specs,
                                               const std::vector<std::string>& names, bool use_graph_names,
                                               const char* sort) {
  if (!names.empty() && names.size() != specs.size())
    fail("--rename-{0}s gives {1} name(s) for {2} {0}(s)", sort, names.size(), specs.size());
  std::vector<Converted::Terminal> terminals;
  for (size_t i = 0; i < specs.size(); ++i) {
    const std::string& name = !names.empty() ? names[i] : use_graph_names ? specs[i].tensor : specs[i].name;
    if (std::ranges::any_of(terminals, [&](const auto& other) { return other.onnx.name == name; }))
      fail("two {}s are named {}\nlist each once, or give them other names with --rename-{}s", sort,
           quote(name), sort);
    terminals.push_back({specs[i], {name}});
  }
  return terminals;
}

void mark_as_nchw(std::vector<Converted::Terminal>& terminals, const std::vector<std::string>& names,
                  const char* sort) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(terminals, [&](const Converted::Terminal& one) {
      return name == one.onnx.name || name == one.spec.name || name == one.spec.tensor ||
             name + ":0" == one.spec.tensor;
    });
    if (found == terminals.end()) fail("--{0}s-as-nchw names {1}, which is not an {0}", sort, quote(name));
    found->onnx.as_nchw = true;
  }
}

Converted name_terminals(Subject& subject, const ConvertOptions& options) {
  Converted converted{
      terminals_for(subject.inputs, options.input_names, options.use_graph_names, "input"),
      terminals_for(subject.outputs, options.output_names, options.use_graph_names, "output")};
  mark_as_nchw(converted.inputs, options.inputs_as_nchw, "input");
  mark_as_nchw(converted.outputs, options.outputs_as_nchw, "output");
  for (Converted::Terminal& output : converted.outputs) {
    const auto clashes = [&](const Converted::Terminal& other) {
      return &other != &output && other.onnx.name == output.onnx.name &&
             (other.spec.tensor != output.spec.tensor || other.onnx.as_nchw != output.onnx.as_nchw);
    };
    if (std::ranges::none_of(converted.inputs, clashes)) continue;
    const std::string wanted = output.onnx.name;
    while (std::ranges::any_of(converted.inputs, clashes) || std::ranges::any_of(converted.outputs, clashes))
      output.onnx.name += '_';
    subject.notes.push_back(fmt::format("an input is named {} too, so that output is {}", quote(wanted),
                                        quote(output.onnx.name)));
  }
  return converted;
}

Converted try_to_convert(Subject& subject, const ConvertOptions& options) {
  for (const auto& [name, example] : options.examples) {
    const std::string tensor = tensor_name(subject.interface.find_feed(name));
    for (TensorSpec& input : subject.inputs) {
      if (input.tensor != tensor) continue;
      if (!input.dtype) input.dtype = example.dtype();
      if (!input.shape) input.shape = Shape(example.rank(), kUnknown);
    }
  }
  run_stoppably(subject.stop, [&] { subject.importer.load(); });
  frontend::Lowered imported;
  try {
    derive_ranks(subject);
    imported = subject.importer.import(request_for(subject));
  } catch (const Error&) {
    // The ops that Thaw itself lacks can be cut off as well.
    Converted unknown;
    for (const tf::Cause& cause : tf::analyse(subject.file, request_for(subject)).causes) {
      if (cause.kind != tf::Cause::Kind::UnknownOp) throw;
      unknown.result.refusals.push_back({{cause.node->name, cause.node->op}, "Thaw does not know this op"});
    }
    if (unknown.result.refusals.empty()) throw;
    return unknown;
  }
  for (size_t i = 0; i < subject.outputs.size(); ++i) {
    if (!imported.has_value[i])
      fail("{} gives no tensor, so it cannot be an output", quote(subject.outputs[i].name));
    subject.outputs[i].dtype = imported.graph->results[i].dtype();
    subject.outputs[i].shape = imported.graph->results[i].shape();
  }
  Converted converted = name_terminals(subject, options);
  onnx::Options wanted{.opset = options.opset};
  for (const Converted::Terminal& input : converted.inputs) wanted.inputs.push_back(input.onnx);
  for (const Converted::Terminal& output : converted.outputs) wanted.outputs.push_back(output.onnx);
  converted.result = onnx::export_graph(*passes::simplify(*imported.graph, reference::folding()), wanted);
  converted.result.notes.insert(converted.result.notes.begin(), subject.notes.begin(), subject.notes.end());
  return converted;
}

std::string advice_on_cutting(const Subject& subject, const std::vector<std::string>& nodes) {
  tf::Cut cut = tf::cut_around(subject.importer.index(), subject.feeds(), subject.fetches, nodes);
  if (cut.tensors.empty()) return "no cut of the graph avoids that; `thaw run` runs the model as it is";
  return fmt::format("to convert what comes {}, cut the graph with --{} '{}'",
                     cut.is_after ? "after" : "before", cut.is_after ? "inputs" : "outputs",
                     joined(cut.tensors, ","));
}

[[noreturn]] void refuse(const Subject& subject, const std::vector<onnx::Refusal>& refusals) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> places;  // By op and reason.
  std::vector<std::string> nodes, lines;
  bool needs_cut = false;
  for (const onnx::Refusal& refusal : refusals) {
    if (std::ranges::count(nodes, refusal.origin.name) > 0) continue;
    nodes.push_back(refusal.origin.name);
    places[{refusal.origin.op, refusal.reason}].push_back(refusal.origin.name);
    needs_cut |= refusal.opset == 0;
  }
  for (const auto& [kind, names] : places)
    lines.push_back(fmt::format("{} {}: {}", kind.first, tf::describe_places(names), kind.second));
  if (needs_cut) lines.push_back(advice_on_cutting(subject, nodes));
  unsupported("{} cannot be exported to ONNX:\n{}",
              nodes.size() == 1 ? "1 node" : fmt::format("{} nodes", nodes.size()), joined(lines, "\n"));
}

tf::TfType tf_type_of(const Subject& subject, const TensorSpec& input) {
  const tf::NodeDef& node = *subject.importer.index().resolve(input.tensor).node;
  const tf::Attribute* declared = tf::is_placeholder(node) ? tf::find_attribute(node, "dtype") : nullptr;
  if (declared && !declared->types.empty()) return declared->types[0];
  return tf::stored_type(dtype_of_input(input));
}

}  // namespace

Converted convert_to_onnx(const Selection& selection, const ConvertOptions& options) {
  if (options.opset != 0 && (options.opset < onnx::kOldestOpset || options.opset > onnx::kNewestOpset))
    fail("--opset takes {} to {}, not {}", onnx::kOldestOpset, onnx::kNewestOpset, options.opset);
  for (const bool inlines : {false, true}) {
    Subject subject(selection, options.constants, inlines);
    Converted converted;
    try {
      converted = try_to_convert(subject, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::NeedsStatic) throw;
      needs_static(
          "{}\nfix the inputs' sizes, as in --inputs 'X:0[1,28,28,3]', or a value, with --constant "
          "NAME=VALUE",
          error.what());
    }
    if (converted.result.model) return converted;
    // To name a cut, the nodes at fault must be in the graph itself.
    if (inlines || subject.file.graph.functions.empty()) refuse(subject, converted.result.refusals);
  }
  return {};
}

FrozenFile freeze_model(const Selection& selection, const std::string& path, bool as_text) {
  io::AtomicFile file(path);
  const Subject subject(selection, {}, false);
  std::vector<tf::Input> inputs;
  for (const TensorSpec& input : subject.inputs)
    inputs.push_back({input.tensor, tf_type_of(subject, input), input.shape});
  std::vector<std::string> outputs;
  for (const TensorSpec& output : subject.outputs) outputs.push_back(output.tensor);
  const tf::Frozen frozen = tf::freeze(subject.file, inputs, outputs);

  io::MessageWriter message = tf::encode(frozen.graph);
  if (message.size() > io::MessageWriter::kMaxSize)
    unsupported(
        "the frozen graph would be over protobuf's limit of 2 GB\nkeep the model as it is, or use `thaw "
        "convert`");
  if (as_text)
    message = io::MessageWriter().append(tf::binary_to_text(message.to_string(), tf::MessageType::GraphDef));
  message.write_to(file, path);
  file.commit();

  FrozenFile written{subject.inputs, subject.outputs, std::ssize(frozen.graph.nodes), frozen.variable_count,
                     subject.notes};
  for (size_t i = 0; i < inputs.size(); ++i) written.inputs[i].tensor = frozen.inputs[i];
  written.notes.insert(written.notes.end(), frozen.notes.begin(), frozen.notes.end());
  return written;
}

}  // namespace thaw
