#pragma once

// A pruned graph as a structured program: TF1's Switch, Merge and frames become branches and loops.

#include <memory>
#include <vector>

#include "frontends/tensorflow/import/guards.h"

namespace thaw::tf {

struct Conditional;
struct WhileLoop;

struct Statement {
  int vertex = -1;
  int live_input = -1;                       // Of a Merge; -1 if none is live.
  std::unique_ptr<Conditional> conditional;  // If set, `vertex` only names the place in messages.
  std::unique_ptr<WhileLoop> iteration;      // Of a Loop vertex.
};
using Statements = std::vector<Statement>;

struct Conditional {
  Port predicate;
  Statements sides[2];        // By the predicate's value.
  std::vector<Port> exports;  // What later steps read. Only a Merge's outputs are set on both sides.
};

struct WhileLoop {
  Port predicate;
  bool repeats_on;  // The predicate's value.
  Statements head;  // Runs before each test of the predicate.
  Statements body;
  Statements tail;  // Runs once, after the last test.
  // What the body and tail read of the head's work. Empty in the loops that tf.while_loop makes, where they
  // read only the loop's variables.
  std::vector<Port> shared;
};

struct Outline {
  Subgraph graph;
  Statements steps;
  // For each result, the predicates that must have the given values if it is to be live.
  std::vector<std::vector<std::pair<Port, bool>>> result_guards;
  // For each vertex, the outputs that anything reads, in ascending order.
  std::vector<std::vector<int>> used_outputs;
};

Outline make_outline(const NodeIndex& index, std::span<const Endpoint> feeds,
                     std::span<const Endpoint> fetches);

// Whether nothing can tell the shape of a vertex's result, but only its elements and their order.
bool is_read_only_flat(const Subgraph& graph, int vertex);

// Whether the op changes the variable that is its first input.
bool writes_variable(const NodeDef& node);

}  // namespace thaw::tf
