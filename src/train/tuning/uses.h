#pragma once

// What a graph does with each of its float constants.

#include "ir/graph.h"

namespace thaw::train::tuning {

// The ways in which a tensor meets what is computed from the examples. It may have several, or none.
struct Use {
  Tensor tensor;
  bool is_plain = false;     // Added, multiplied or the like, as a statistic never is.
  bool is_indirect = false;  // Subtracted, as a divisor, or in a power.
  bool is_kernel = false;    // Or an embedding.
  bool is_affine = false;    // It shifts or scales what a kernel has made.
  bool normalizes = false;   // As a mean or a deviation, beside the other.
  bool is_range = false;     // Of fake quantisation.
};

// The graph's parameters are the examples. In the order of the graph's nodes.
std::vector<Use> find_uses(const ir::Graph& graph);

}  // namespace thaw::train::tuning
