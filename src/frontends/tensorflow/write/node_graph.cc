#include "frontends/tensorflow/write/node_graph.h"

#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/write/graph_def.h"

namespace thaw::tf {

std::string node_graph(const GraphDef& source, const std::string& node,
                       const std::vector<frontend::Wiring::Operand>& inputs) {
  const NodeIndex index(source);
  // Without the attributes that tie it to other nodes.
  const auto alone = [&](const std::string& name) {
    NodeDef copy = *index.find(name);
    copy.inputs.clear();
    std::erase_if(copy.attributes, [](const auto& entry) {
      return entry.first.starts_with('_') && !entry.first.starts_with(kListMark);
    });
    return copy;
  };
  GraphDef graph{.functions = source.functions, .producer = source.producer};
  NodeDef last = alone(node);
  for (const auto& [name, dtype] : inputs) {
    if (std::ranges::count(last.inputs, name) == 0)
      graph.nodes.push_back(
          dtype ? NodeDef{name, "Placeholder", {}, {{"dtype", of_type(stored_type(*dtype))}}} : alone(name));
    last.inputs.push_back(name);
  }
  graph.nodes.push_back(std::move(last));
  keep_needed_functions(graph);
  return encode(graph).to_string();
}

}  // namespace thaw::tf
