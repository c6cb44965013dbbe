// The state that a model carries between calls, which is dropped or becomes inputs and outputs.

#include <map>
#include <set>

#include "base/error.h"
#include "export/onnx.h"
#include "export/rewrite/rewrites.h"
#include "reference/interpreter.h"

namespace thaw::onnx {
namespace {

using namespace ir;

std::set<const Variable*> variables_written_in_regions(const Graph& graph) {
  std::set<const Variable*> written_in_regions;
  for_each_node(graph, [&](const Node& node) {
    if (const auto* op = node.op.get_if<WriteVar>(); op && node.graph != &graph)
      written_in_regions.insert(op->variable.get());
  });
  return written_in_regions;
}

}  // namespace

// ONNX has no printing or state, and a failure there shows no values. Without its writes a model gives the
// same answers so long as each read follows a write in the same call; a read that does not stays in the
// graph, and is refused.
GraphPtr without_state(const Graph& graph) {
  const std::set<const Variable*> written_in_regions = variables_written_in_regions(graph);
  std::map<const Variable*, Value> latest;
  return rebuild(graph, [&](const Node& old, const Values& inputs) -> std::optional<Values> {
    if (const auto* op = old.op.get_if<Check>()) {
      if (old.graph == &graph && number_in(inputs[0]) == 0)
        fail("the model fails whatever it is fed: {}{}", op->message,
             old.origin ? " (at " + quote(old.origin->name) + ")" : "");
      return emit(*op, {inputs[0]});
    }
    if (is_host(old, HostFn::Print)) return Values();
    if (const auto* op = old.op.get_if<WriteVar>()) {
      if (!written_in_regions.contains(op->variable.get())) latest[op->variable.get()] = inputs[0];
      return Values();
    }
    const auto* op = old.op.get_if<ReadVar>();
    if (op && latest.contains(op->variable.get())) return Values{latest.at(op->variable.get())};
    return {};
  });
}

// A branch or a loop that writes a variable would have to pass its value along, so that one stays.
Stateless expose_state(const Graph& graph) {
  const std::set<const Variable*> written_in_regions = variables_written_in_regions(graph);
  Stateless result;
  std::vector<Type> params;
  for (const Value param : graph.params) params.push_back(param.type());
  for (const auto& node : graph.nodes) {
    const auto* op = node->op.get_if<WriteVar>();
    if (!op || !op->variable->is_initialized() || std::ranges::count(result.variables, op->variable) > 0)
      continue;
    if (written_in_regions.contains(op->variable.get())) continue;
    result.variables.push_back(op->variable);
    params.push_back(op->variable->type());
  }

  result.graph = trace(params, reference::folding(), [&](const Values& values) {
    const auto first = values.begin() + std::ssize(graph.params);
    std::map<const Variable*, Value> latest;
    for (auto value = first; const auto& variable : result.variables) latest[variable.get()] = *value++;
    Values results = replay(
        graph, {values.begin(), first}, [&](const Node& old, const Values& in) -> std::optional<Values> {
          if (const auto* op = old.op.get_if<ReadVar>(); op && latest.contains(op->variable.get()))
            return Values{latest[op->variable.get()]};
          const auto* op = old.op.get_if<WriteVar>();
          if (!op || !latest.contains(op->variable.get())) return {};
          latest[op->variable.get()] = in[0];
          return Values();
        });
    for (const auto& variable : result.variables) results.push_back(latest[variable.get()]);
    return results;
  });
  return result;
}

}  // namespace thaw::onnx
