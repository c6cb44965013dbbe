#pragma once

// One pass over a graph, forwards and then backwards. Private to src/autodiff.
//
// "Old" values belong to the graph that is differentiated, and all others to the current trace. Much is
// emitted that may never be needed, since the trace drops it. A gradient that is zero is a null value. That
// of a list is a list of the same length, whose unset items are zeros.

#include <map>

#include "ir/build.h"

namespace thaw::autodiff {

using ir::Value;
using ir::Values;

// A flag for each value id of a graph.
using Marks = std::vector<bool>;

// The values that vary smoothly with the given parameters.
Marks active_values(const ir::Graph& graph, const std::vector<bool>& params);

// The same for a loop's body, given the loop's inputs.
Marks active_in_loop(const ir::Node& loop, const std::vector<bool>& inputs);

// Of one entry for each input of a node, those for the parameters of a region.
template <class T>
std::vector<T> for_region(const ir::Node& node, int region, const std::vector<T>& inputs) {
  const auto captures = inputs.begin() + (node.captures(region).data() - node.inputs.data());
  std::vector<T> params(inputs.begin(),
                        inputs.begin() + (node.kind() == ir::Kind::If ? 0 : std::ssize(node.operands())));
  params.insert(params.end(), captures, captures + node.regions[region]->capture_count);
  return params;
}

// What a loop's iterations leave for the backward pass.
struct Recording {
  Values results;
  Value trips;
  Values history;  // By the body's value id, a list with an item for each iteration. Lists are stacked.
  Values lengths;  // The same, for the lengths of lists.
};

class Tape {
 public:
  Tape(const ir::Graph& graph, Marks active);

  // A tape with the same values, for a backward pass of its own.
  Tape without_gradients() const;

  // Forwards

  // Adds the whole graph to the trace, and returns its results.
  Values run(const Values& arguments);
  void run(const ir::Node& node);  // Records no loop.
  void bind(const Values& arguments);
  void set(Value old, Value value) { values_[old.id()] = value; }
  void set_length(Value old, Value length) { lengths_[old.id()] = length; }

  Value value(Value old) const { return values_[old.id()]; }
  Values values(const Values& old) const;
  Value length(Value old) const;
  bool is_active(Value old) const { return active_[old.id()]; }
  std::vector<bool> are_active(const Values& old) const;
  const Recording* recording(const ir::Node& loop) const;

  // Backwards

  void add(Value old, Value gradient);
  // The sum of what was added.
  Value gradient(Value old);
  // Removes and returns the sum so far, or zeros, for a rule that adds to a part of it in place.
  Value take(Value old);

  // Passes the gradients of the node's results on to its inputs, but for the one that is skipped.
  void step_back(const ir::Node& node, int skipped = -1);
  void run_back();

 private:
  // The gradient of a slice of a tensor that is whole along all axes but one.
  struct Band {
    int axis;
    int64_t start;
    Value gradient;
  };

  bool add_band(const ir::Node& slice, Value gradient);
  void join_bands(Value old);

  const ir::Graph& graph_;
  Marks active_;
  Values values_;
  Values lengths_;
  Values gradients_;
  std::map<int, std::vector<Band>> bands_;
  std::map<const ir::Node*, Recording> recordings_;
};

}  // namespace thaw::autodiff
