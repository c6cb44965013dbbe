#include "backends/cpu/pointwise_chain.h"

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/simd/maps.h"

namespace thaw::cpu {

namespace {

// Common enough, and on large enough images, to deserve a single pass.
bool is_swish(std::span<const ir::Node* const> nodes) {
  if (nodes.size() != 2 || nodes[0]->types[0].dtype != DType::F32) return false;
  const auto* first = nodes[0]->op.get_if<ir::Unary>();
  const auto* second = nodes[1]->op.get_if<ir::Binary>();
  return first && first->fn == ir::UnaryFn::Sigmoid && second && second->fn == ir::BinaryFn::Mul &&
         std::ranges::is_permutation(nodes[1]->inputs, ir::Values{nodes[0]->inputs[0], nodes[0]->result()});
}

}  // namespace

bool PointwiseChain::supports(const ir::Node& node) {
  return is_pointwise(node.kind()) && is_plain(node.inputs.back().dtype()) && !can_fail(node);
}

PointwiseChain::PointwiseChain(std::span<const ir::Node* const> nodes)
    : tape_(std::min(kBlock, element_count(nodes.back()->types[0].shape))) {
  using Slots = std::vector<Tape::Slot>;
  if (is_swish(nodes)) {
    tape_.call(swish_kernel(), Slots{slot_for(nodes[0]->inputs[0])}, DType::F32, 1);
  } else if (nodes.size() == 2 && gate_of(*nodes[1]) && nodes[1]->inputs[0].node == nodes[0]) {
    tape_.call(gate_kernel(), Slots{slot_for(nodes[0]->inputs[0]), slot_for(nodes[1]->inputs[1])}, DType::F32, 1);
  } else {
    Slots results, operands;
    for (const ir::Node* node : nodes) {
      const bool computes = is_pointwise(node->kind());
      operands.clear();
      for (const ir::Value input : std::span(node->inputs).first(computes ? node->inputs.size() : 1)) {
        const auto inside = std::ranges::find(nodes, input.node);
        operands.push_back(inside == nodes.end() ? slot_for(input) : results[inside - nodes.begin()]);
      }
      results.push_back(computes ? tape_.map(*node, operands, 1) : operands[0]);
    }
  }
  tape_.place_in_scratch();
}

Tape::Slot PointwiseChain::slot_for(ir::Value outside) {
  if (const Tensor* scalar = outside.constant(); scalar && scalar->size() == 1) return tape_.constant(*scalar, 1);
  const size_t position = std::ranges::find(inputs_, outside) - inputs_.begin();
  if (position == inputs_.size()) inputs_.push_back(outside);
  return tape_.input(position);
}

}  // namespace thaw::cpu
