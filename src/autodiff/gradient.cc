#include "autodiff/gradient.h"

#include "autodiff/tape.h"
#include "base/error.h"

namespace thaw::autodiff {

Differentiated differentiate(const ir::Graph& graph, const Values& arguments, size_t count) {
  if (graph.results.empty() || !is_float(graph.results[0].dtype()) ||
      graph.results[0].type() != ir::Type{graph.results[0].dtype()}) {
    fail("only a float scalar can be differentiated");
  }
  if (arguments.size() != graph.params.size() || count > arguments.size()) {
    fail("a graph takes {} arguments, but got {} and was asked for {} gradients", graph.params.size(),
         arguments.size(), count);
  }
  std::vector<bool> wanted(count, true);
  wanted.resize(arguments.size());

  Tape tape(graph, active_values(graph, wanted));
  Differentiated all{tape.run(arguments)};
  tape.add(graph.results[0], ir::scalar(graph.results[0].dtype(), 1));
  tape.run_back();
  for (size_t i = 0; i < count; ++i) all.gradients.push_back(tape.take(graph.params[i]));
  return all;
}

}  // namespace thaw::autodiff
