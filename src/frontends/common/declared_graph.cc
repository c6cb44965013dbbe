#include "frontends/common/declared_graph.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "frontends/common/names.h"
#include "ir/build.h"
#include "ir/text.h"
#include "reference/interpreter.h"

namespace thaw::frontend {
namespace {

std::vector<std::string> names_of(const std::vector<TensorSpec>& specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back(spec.name);
  return names;
}

bool writes_state(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    return node->kind() == ir::Kind::WriteVar ||
           std::ranges::any_of(node->regions,
                               [](const ir::GraphPtr& region) { return writes_state(*region); });
  });
}

// Every cause on the first line, and after it each different piece of advice.
[[noreturn]] void refuse(const std::vector<Report::Blocker>& blockers) {
  std::vector<std::string> causes, advice;
  for (const Report::Blocker& blocker : blockers) {
    const size_t end = std::min(blocker.message.find('\n'), blocker.message.size());
    causes.push_back(blocker.message.substr(0, end));
    if (std::ranges::count(advice, blocker.message.substr(end)) == 0)
      advice.push_back(blocker.message.substr(end));
  }
  unsupported("{}{}", join(causes, "; "), join(advice, ""));
}

}  // namespace

ir::Values lower_at(const std::string& name, const std::string& op, const ir::Values& inputs,
                    FunctionRef<ir::Values()> lower) {
  const ir::OriginScope scope(std::make_shared<ir::Origin>(ir::Origin{name, op}));
  try {
    return lower();
  } catch (const Error& error) {
    std::vector<ir::Type> types;
    for (const ir::Value input : inputs) {
      if (input) types.push_back(input.type());
    }
    throw error.at_node(name, op, to_string(types));
  }
}

ir::Type declared_type(const TensorSpec& input) {
  if (!input.dtype || !input.shape)
    needs_static("the type of {} is not known until it is fed", quote(input.name));
  return {*input.dtype, *input.shape};
}

DeclaredGraph::DeclaredGraph(DeclaredFunction declared, std::mutex& lowering_mutex)
    : function(std::move(declared)),
      default_fetches(names_of(function.outputs)),
      lowering_mutex_(lowering_mutex) {
  for (size_t i = 0; i < function.nodes.size(); ++i) {
    for (const std::string& tensor : function.nodes[i].outputs) producers_[tensor] = i;
  }
}

TensorSpec DeclaredGraph::find_feed(const std::string& name) const {
  return find(name, function.inputs, function.outputs);
}

TensorSpec DeclaredGraph::find_fetch(const std::string& name) const {
  return find(name, function.outputs, function.inputs);
}

TensorSpec DeclaredGraph::find(const std::string& name, const std::vector<TensorSpec>& first,
                               const std::vector<TensorSpec>& second) const {
  std::vector<std::string_view> candidates;
  for (const std::vector<TensorSpec>* side : {&first, &second}) {
    for (const auto key : {&TensorSpec::name, &TensorSpec::tensor}) {
      for (const TensorSpec& spec : *side) {
        if (spec.*key == name) return {name, spec.tensor, spec.dtype, spec.shape, spec.optional};
        candidates.push_back(spec.*key);
      }
    }
  }
  if (producers_.contains(name)) return {name, name};

  for (const auto& entry : producers_) candidates.push_back(entry.first);
  if (const std::vector<std::string> near = near_names(name, candidates); !near.empty())
    fail("the model has no tensor {}\ndid you mean {}?", quote(name), quoted_list(near, " or "));
  std::vector<std::string> names = names_of(function.inputs);
  names.insert(names.end(), default_fetches.begin(), default_fetches.end());
  fail("the model has no tensor {}\nits inputs and outputs are {}", quote(name), quoted_list(names, " and "));
}

TensorSpec DeclaredGraph::describe(const std::string& name) const {
  const TensorSpec spec = find_feed(name);
  return producer_of(spec.tensor) ? outputs_for({name})[0] : spec;
}

const DeclaredNode* DeclaredGraph::producer_of(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : &function.nodes[found->second];
}

DeclaredGraph::Path DeclaredGraph::path_between(const std::set<std::string>& fed_tensors,
                                                const std::vector<std::string>& fetches) const {
  Path path;
  for (const std::string& name : fetches) path.read.insert(find_fetch(name).tensor);
  const auto is_lacking = [&](const std::string& tensor) {
    return path.read.contains(tensor) && !fed_tensors.contains(tensor);
  };
  for (size_t i = function.nodes.size(); i-- > 0;) {
    const DeclaredNode& node = function.nodes[i];
    if (!node.has_effects && std::ranges::none_of(node.outputs, is_lacking)) continue;
    path.nodes.push_back(i);
    path.read.insert(node.inputs.begin(), node.inputs.end());
  }
  std::ranges::reverse(path.nodes);
  return path;
}

std::vector<TensorSpec> DeclaredGraph::inputs_for(const std::vector<std::string>& fetches) const {
  std::vector<TensorSpec> inputs = function.inputs;
  if (fetches == default_fetches) return inputs;
  const Path path = path_between({}, fetches);
  std::erase_if(inputs, [&](const TensorSpec& input) { return !path.read.contains(input.tensor); });
  return inputs;
}

std::vector<Report::Blocker> DeclaredGraph::blockers_on(const Path& path) const {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> places;  // By op and refusal.
  for (const size_t i : path.nodes) {
    const DeclaredNode& node = function.nodes[i];
    if (!node.refusal.empty()) places[{node.op, node.refusal}].push_back(node.name);
  }
  std::vector<Report::Blocker> blockers;
  for (const auto& [kind, nodes] : places) {
    const auto& [op, refusal] = kind;
    blockers.push_back({op, nodes, fmt::format("{} {} {}", printable(op), describe_places(nodes), refusal)});
  }
  return blockers;
}

Lowered DeclaredGraph::lower(const Request& request) const {
  std::set<std::string> fed;
  std::vector<ir::Type> params;
  for (const Feed& feed : request.feeds) {
    fed.insert(find_feed(feed.name).tensor);
    if (!feed.value.defined()) params.push_back(feed.type);
  }
  const Path path = path_between(fed, request.fetches);
  if (const std::vector<Report::Blocker> blockers = blockers_on(path); !blockers.empty()) refuse(blockers);
  std::vector<std::string> missing, fetches;
  for (const TensorSpec& input : function.inputs) {
    if (!input.optional && path.read.contains(input.tensor) && !fed.contains(input.tensor))
      missing.push_back(input.name);
  }
  if (!missing.empty()) {
    fail("the model needs a value for input{} {}\nfeed {} with -i NAME=VALUE", missing.size() == 1 ? "" : "s",
         quoted_list(missing, ", "), missing.size() == 1 ? "it" : "each");
  }
  for (const std::string& name : request.fetches) fetches.push_back(find_fetch(name).tensor);

  const std::lock_guard lock(lowering_mutex_);
  const ir::GraphPtr graph = ir::trace(params, request.folding, [&](const ir::Values& arguments) {
    TensorValues values;
    auto argument = arguments.begin();
    for (const Feed& feed : request.feeds)
      values[find_feed(feed.name).tensor] = feed.value.defined() ? ir::constant(feed.value) : *argument++;
    return function.lower(std::move(values), path.nodes, fetches);
  });
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (graph->results[i].type().is_list())
      fail("{} is a list, not a tensor\nfetch a tensor that is read from it", quote(request.fetches[i]));
  }
  return {graph, std::vector<bool>(fetches.size(), true), writes_state(*graph)};
}

ir::GraphPtr DeclaredGraph::preview(const std::vector<std::string>& fetches) const {
  Request request{.fetches = fetches, .folding = reference::frugal_folding()};
  for (const TensorSpec& input : inputs_for(fetches)) {
    if (!input.optional) request.feeds.push_back({input.name, declared_type(input)});
  }
  return lower(request).graph;
}

std::vector<TensorSpec> DeclaredGraph::outputs_for(const std::vector<std::string>& fetches) const {
  std::vector<TensorSpec> specs;
  for (const std::string& name : fetches) specs.push_back(find_fetch(name));
  if (std::ranges::all_of(specs, [](const TensorSpec& spec) { return spec.dtype && spec.shape; }))
    return specs;
  try {
    const ir::GraphPtr graph = preview(fetches);
    for (size_t i = 0; i < specs.size(); ++i) {
      specs[i].dtype = graph->results[i].dtype();
      specs[i].shape = graph->results[i].shape();
    }
  } catch (const Error& error) {
    // A fault in the model is for a run to report: here it only leaves the types unknown.
    if (error.kind() == Error::Kind::Stopped) throw;
  }
  return specs;
}

}  // namespace thaw::frontend
