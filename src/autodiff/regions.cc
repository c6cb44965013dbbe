// Gradients of branches and composites, which are run again on the way back.

#include "autodiff/rules.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

bool is_repeatable(const Node& node) {
  if (node.regions.empty()) return node.is_pure() || node.kind() == Kind::Check;
  return std::ranges::all_of(node.regions, [](const GraphPtr& region) {
    return std::ranges::all_of(region->nodes, [](const auto& inner) { return is_repeatable(*inner); });
  });
}

}  // namespace

void expect_repeatable(const Node& node) {
  if (!is_repeatable(node))
    no_gradient(node, "it would have to run twice, but draws random numbers or uses a variable");
}

void differentiate_regions(Tape& tape, const Node& node, const Values& gradients) {
  expect_repeatable(node);
  const Values inputs = tape.values(node.inputs);
  Values sources;  // The active inputs, each once though both branches capture it.
  for (Value input : node.inputs) {
    if (tape.is_active(input) && std::ranges::count(sources, input) == 0) sources.push_back(input);
  }

  const auto through = [&](int position) {
    const Graph& region = *node.regions[position];
    const Values outer = for_region(node, position, node.inputs);
    Tape inner(region, active_values(region, tape.are_active(outer)));
    inner.run(for_region(node, position, inputs));
    for (size_t i = 0; i < gradients.size(); ++i) inner.add(region.results[i], gradients[i]);
    inner.run_back();

    Tape sums = tape.without_gradients();
    for (size_t i = 0; i < outer.size(); ++i) sums.add(outer[i], inner.gradient(region.params[i]));
    Values found;
    for (Value source : sources) found.push_back(sums.take(source));
    return found;
  };
  const Values found = node.kind() == Kind::If
                           ? if_else(
                                 inputs[0], [&] { return through(0); }, [&] { return through(1); })
                           : through(0);
  for (size_t i = 0; i < sources.size(); ++i) tape.add(sources[i], found[i]);
}

}  // namespace thaw::autodiff
