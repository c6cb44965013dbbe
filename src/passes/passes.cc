#include "passes/passes.h"

#include "ir/composites.h"

namespace thaw::passes {

using namespace ir;

GraphPtr simplify(const Graph& graph, Folding folding) {
  std::vector<Type> params;
  for (Value param : graph.params) params.push_back(param.type());
  return trace(params, folding, [&](const Values& arguments) { return replay(graph, arguments); });
}

GraphPtr specialize(const Graph& graph, std::span<const Type> params, Folding folding) {
  struct Inliner {
    std::optional<Values> operator()(const Node& old, const Values& inputs) const {
      if (old.kind() != Kind::Composite || is_composite(old, kSoftmax) || is_composite(old, kLogSoftmax))
        return {};
      return replay(*old.regions[0], inputs, *this);
    }
  };
  return trace(params, folding, [&](const Values& arguments) { return replay(graph, arguments, Inliner()); });
}

}  // namespace thaw::passes
