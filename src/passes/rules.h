#pragma once

// The parts of the passes. Private to src/passes.
//
// A rule is offered an old node and its inputs in the graph being built. It matches patterns on those
// inputs, so rewrites compose in one sweep, and it returns no value where it does not apply.

#include <unordered_map>

#include "ir/build.h"

namespace thaw::passes {

using ir::Value;
using ir::Values;

// The integers of a constant.
std::optional<Shape> constant_integers(Value x);

// For a Transpose, or a Reshape that only adds and drops axes of size 1: each result axis's place in the
// operand, or -1 for a new one.
std::optional<std::vector<int>> source_axes(const ir::Node& node);

// The same window with its padding spelled out, for static shapes.
ir::Window with_explicit_padding(const ir::Window& window, const Shape& input, const Shape& filter);

// The graph again, for the same parameters.
ir::GraphPtr rebuild(const ir::Graph& graph, const ir::Folding& folding, ir::Rule rule);

// One copying of one old graph: facts about it, and the nodes made so far.
class Sweep {
 public:
  explicit Sweep(const ir::Graph& graph);

  // Whether the old value is made in this graph and has one reader.
  bool is_private(Value old) const { return old.node->kind() != ir::Kind::Param && uses_[old.id()] == 1; }

  // Whether a transposition sunk through the old node could go on to meet one that cancels it.
  bool leads_to_transpose(const ir::Node& old) const { return leads_to_transpose_[old.id]; }

  // As ir::emit, but an op that was already applied to the same inputs is not added again.
  Values emit(const ir::Op& op, const Values& inputs);
  Value apply(const ir::Op& op, const Values& inputs) { return emit(op, inputs)[0]; }
  bool has(const ir::Op& op, const Values& inputs) const;

 private:
  struct Application {
    bool operator==(const Application& other) const;

    ir::Op op;
    Values inputs;
  };
  struct Hash {
    size_t operator()(const Application& application) const;
  };

  std::vector<int> uses_;
  std::vector<bool> leads_to_transpose_;
  std::unordered_map<Application, Values, Hash> made_;
};

// layout.cc
Value sink_transposes(Sweep& sweep, const ir::Node& old, const Values& inputs);
Value sink_reshapes(Sweep& sweep, const ir::Node& old, const Values& inputs);
Value transpose_as_reshape(const ir::Node& old, const Values& inputs);

// convolutions.cc
Value fold_padding(const ir::Node& old, const Values& inputs);
Value recover_dilation(const ir::Node& old, const Values& inputs);

// tables.cc
Value tabulate(const ir::Node& old, const Values& inputs);

// plumbing.cc
Value simplify_plumbing(Sweep& sweep, const ir::Node& old, const Values& inputs);

// Whole passes. Each returns the graph itself if it finds nothing to do.
ir::GraphPtr make_lists_dense(ir::GraphPtr graph, const ir::Folding& folding);
ir::GraphPtr optimize_loops(ir::GraphPtr graph, const ir::Folding& folding);

}  // namespace thaw::passes
