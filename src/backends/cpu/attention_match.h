#pragma once

// Recognising attention by its shape alone: a product, pointwise ops, a softmax and another product, with any
// reshapes and transposes among them.

#include "backends/cpu/pointwise_chain.h"
#include "backends/cpu/view.h"

namespace thaw::cpu {

// output = softmax(adjust(queries * keys, ...)) * values, for each of a batch.
struct Attention {
  const ir::Node* softmax;
  int64_t batch, query_count, key_count, depth, value_depth;
  ViewedMatrices queries, keys, values, output;  // The keys are [depth, key_count].

  std::optional<PointwiseChain> adjust;
  // For each of the chain's inputs, such as a mask. The scores have no value.
  std::vector<ViewedMatrices> adjustments;
};

// Takes the nodes, if the first product is this node.
std::optional<Attention> match_attention(const ir::Node& node, Uses& uses);

}  // namespace thaw::cpu
