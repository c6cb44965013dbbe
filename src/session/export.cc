#include "session/export.h"

#include "base/error.h"
#include "base/stop.h"
#include "base/text.h"
#include "frontends/common/names.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "session/open.h"

namespace thaw {
namespace {

using frontend::Excerpt;

constexpr size_t kTriedRanks = 7;
constexpr size_t kMostInputsWithoutRank = 3;  // Each multiplies the number of trials.

[[noreturn]] void ask_for_ranks(const std::vector<TensorSpec*>& inputs) {
  std::vector<std::string> names;
  for (const TensorSpec* input : inputs) names.push_back(quote(input->name));
  fail(
      "ONNX needs the rank of {0}, which the model neither declares nor implies\n"
      "give a shape, as in --inputs '{1}[-1,784]' or for a scalar --inputs '{1}[]', or a value with "
      "--constant",
      join(names, " and "), inputs[0]->name);
}

// Another error leaves it open, as when more must be known.
bool is_rejected(Excerpt& excerpt) {
  try {
    excerpt.lower();
    return false;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
    return error.kind() == Error::Kind::BadInput;
  }
}

// Gives the inputs that have no rank the only ones that the graph accepts.
void derive_ranks(Excerpt& excerpt) {
  std::vector<TensorSpec*> open;
  for (TensorSpec& input : excerpt.inputs) {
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
    if (is_rejected(excerpt)) continue;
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

Converted name_terminals(Excerpt& excerpt, const ConvertOptions& options) {
  Converted converted{
      terminals_for(excerpt.inputs, options.input_names, options.use_graph_names, "input"),
      terminals_for(excerpt.outputs, options.output_names, options.use_graph_names, "output")};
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
    excerpt.notes.push_back(fmt::format("an input is named {} too, so that output is {}", quote(wanted),
                                        quote(output.onnx.name)));
  }
  return converted;
}

ir::GraphPtr with_state_exposed(const ir::Graph& graph, Converted& converted, onnx::Options& wanted,
                                Excerpt& excerpt) {
  const onnx::Stateless stateless = onnx::expose_state(graph);
  const auto add = [&](std::vector<onnx::Terminal>& terminals, std::string name) {
    for (const auto* taken : {&wanted.inputs, &wanted.outputs}) {
      while (std::ranges::count(*taken, name, &onnx::Terminal::name) > 0) name += '_';
    }
    return terminals.emplace_back(onnx::Terminal{name}).name;
  };
  for (const auto& variable : stateless.variables) {
    const std::string input = add(wanted.inputs, variable->name());
    const Tensor initial = variable->read();
    converted.states.push_back({input, add(wanted.outputs, input + "/next"), initial});
    if (!is_plain(initial.dtype()) || std::ranges::any_of(std::span(initial.bytes(), initial.byte_size()),
                                                          [](std::byte b) { return b != std::byte{0}; }))
      excerpt.notes.push_back(
          fmt::format("the saved value of {} is not zeros, and is not in the export", quote(input)));
  }
  return stateless.graph;
}

Converted try_to_convert(Excerpt& excerpt, const ConvertOptions& options, const StopCondition& stop) {
  for (const auto& [name, example] : options.examples) {
    const std::string tensor = excerpt.tensor_fed_by(name);
    for (TensorSpec& input : excerpt.inputs) {
      if (input.tensor != tensor) continue;
      if (!input.dtype) input.dtype = example.dtype();
      if (!input.shape) input.shape = Shape(example.rank(), kUnknown);
    }
  }
  run_stoppably(stop, [&] { excerpt.initialize(); });
  frontend::Lowered imported;
  try {
    derive_ranks(excerpt);
    imported = excerpt.lower();
  } catch (const Error&) {
    // The ops that Thaw itself lacks can be cut off as well.
    Converted unknown;
    for (const ir::Origin& node : excerpt.unknown_nodes())
      unknown.result.refusals.push_back({node, "Thaw does not know this op"});
    if (unknown.result.refusals.empty()) throw;
    return unknown;
  }
  for (size_t i = 0; i < excerpt.outputs.size(); ++i) {
    if (!imported.has_value[i])
      fail("{} gives no tensor, so it cannot be an output", quote(excerpt.outputs[i].name));
    excerpt.outputs[i].dtype = imported.graph->results[i].dtype();
    excerpt.outputs[i].shape = imported.graph->results[i].shape();
  }
  Converted converted = name_terminals(excerpt, options);
  onnx::Options wanted{.opset = options.opset};
  for (const Converted::Terminal& input : converted.inputs) wanted.inputs.push_back(input.onnx);
  for (const Converted::Terminal& output : converted.outputs) wanted.outputs.push_back(output.onnx);
  if (options.expose_state) imported.graph = with_state_exposed(*imported.graph, converted, wanted, excerpt);
  converted.result = onnx::export_graph(*passes::simplify(*imported.graph, reference::folding()), wanted);
  converted.result.notes.insert(converted.result.notes.begin(), excerpt.notes.begin(), excerpt.notes.end());
  return converted;
}

// Only a cut that has been tried is worth naming.
std::string advice_on(const std::vector<std::string>& nodes, const Excerpt& excerpt,
                      frontend::Frontend& model, const Selection& selection, const ConvertOptions& options) {
  for (const Excerpt::Cut& cut : excerpt.cuts_around(nodes)) {
    Selection part = selection;
    if (!cut.is_after) part.outputs = cut.tensors;
    for (const std::string& tensor : cut.is_after ? cut.tensors : std::vector<std::string>())
      part.inputs.push_back({tensor});
    try {
      const ConvertOptions plain = {
          .constants = options.constants, .opset = options.opset, .expose_state = options.expose_state};
      if (!try_to_convert(*model.excerpt(part, options.constants), plain, selection.load.stop).result.model)
        continue;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
      continue;
    }
    return fmt::format("to convert what comes {}, cut the graph with --{} '{}'",
                       cut.is_after ? "after" : "before", cut.is_after ? "inputs" : "outputs",
                       join(cut.tensors, ","));
  }
  return fmt::format("no cut of the graph was found that avoids that{}",
                     excerpt.unknown_nodes().empty() ? "; `thaw run` runs the model as it is" : "");
}

[[noreturn]] void refuse(const std::vector<onnx::Refusal>& refusals,
                         FunctionRef<std::string(const std::vector<std::string>&)> advise) {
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
    lines.push_back(fmt::format("{} {}: {}", kind.first, frontend::describe_places(names), kind.second));
  if (needs_cut) lines.push_back(advise(nodes));
  unsupported("{} cannot be exported to ONNX:\n{}",
              nodes.size() == 1 ? "1 node" : fmt::format("{} nodes", nodes.size()), join(lines, "\n"));
}

}  // namespace

Converted convert_to_onnx(const Selection& selection, const ConvertOptions& options) {
  if (options.opset != 0 && (options.opset < onnx::kOldestOpset || options.opset > onnx::kNewestOpset))
    fail("--opset takes {} to {}, not {}", onnx::kOldestOpset, onnx::kNewestOpset, options.opset);
  const auto model = session::open_model(selection.path, selection.load);
  for (std::unique_ptr<Excerpt> excerpt = model->excerpt(selection, options.constants);;) {
    Converted converted;
    try {
      converted = try_to_convert(*excerpt, options, selection.load.stop);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::NeedsStatic) throw;
      needs_static(
          "{}\nfix the inputs' sizes, as in --inputs 'X:0[1,28,28,3]', or a value, with --constant "
          "NAME=VALUE",
          error.what());
    }
    if (converted.result.model) return converted;
    // To name a cut, the nodes at fault must be in the graph itself.
    std::unique_ptr<Excerpt> inlined = excerpt->inlined();
    if (!inlined)
      refuse(converted.result.refusals,
             [&](const auto& nodes) { return advice_on(nodes, *excerpt, *model, selection, options); });
    excerpt = std::move(inlined);
  }
}

FrozenFile freeze_model(const Selection& selection, const std::string& path, bool as_text) {
  return session::open_model(selection.path, selection.load)->excerpt(selection, {})->freeze(path, as_text);
}

}  // namespace thaw
