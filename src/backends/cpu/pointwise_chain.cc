#include "backends/cpu/pointwise_chain.h"

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/scalar_runs.h"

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
    tape_.call(gate_kernel(), Slots{slot_for(nodes[0]->inputs[0]), slot_for(nodes[1]->inputs[1])}, DType::F32,
               1);
  } else {
    record(nodes);
  }
  tape_.place_in_scratch();
}

void PointwiseChain::record(std::span<const ir::Node* const> nodes) {
  std::vector<Tape::Slot> results(nodes.size()), operands;
  const auto slot_of = [&](ir::Value value) {
    const auto inside = std::ranges::find(nodes, value.node);
    return inside == nodes.end() ? slot_for(value) : results[inside - nodes.begin()];
  };
  const std::vector<ScalarRun> runs = find_scalar_runs(nodes);
  for (size_t i = 0; i < nodes.size(); ++i, operands.clear()) {
    const ir::Node* const node = nodes[i];
    const auto run = std::ranges::find_if(
        runs, [&](const ScalarRun& one) { return std::ranges::count(one.nodes, node) > 0; });
    if (!is_pointwise(node->kind())) {
      results[i] = slot_of(node->inputs[0]);
    } else if (run == runs.end()) {
      for (const ir::Value input : node->inputs) operands.push_back(slot_of(input));
      results[i] = tape_.map(*node, operands, 1);
    } else if (node == run->nodes.back()) {
      operands = {slot_of(run->x), slot_of(run->other ? run->other : run->x),
                  tape_.parameters(std::as_bytes(std::span(&run->ops, 1)))};
      results[i] = tape_.call(run->kernel, operands, DType::F32, 1);
    }
  }
}

Tape::Slot PointwiseChain::slot_for(ir::Value outside) {
  if (const Tensor* scalar = outside.constant(); scalar && scalar->size() == 1)
    return tape_.constant(*scalar, 1);
  const size_t position = std::ranges::find(inputs_, outside) - inputs_.begin();
  if (position == inputs_.size()) inputs_.push_back(outside);
  return tape_.input(position);
}

}  // namespace thaw::cpu
