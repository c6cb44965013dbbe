#include "backends/cpu/pointwise_chain.h"

#include "backends/cpu/map_kernels.h"
#include "base/memory.h"

namespace thaw::cpu {

namespace {

// Common enough, and on large enough images, to deserve a single pass.
bool is_swish(std::span<const ir::Node* const> nodes) {
  if (nodes.size() != 2) return false;
  const auto* first = nodes[0]->op.get_if<ir::Unary>();
  const auto* second = nodes[1]->op.get_if<ir::Binary>();
  return first && first->fn == ir::UnaryFn::Sigmoid && second && second->fn == ir::BinaryFn::Mul &&
         std::ranges::is_permutation(nodes[1]->inputs, ir::Values{nodes[0]->inputs[0], nodes[0]->result()});
}

}  // namespace

bool PointwiseChain::supports(const ir::Node& node) { return map_kernel(node) != nullptr; }

PointwiseChain::PointwiseChain(std::span<const ir::Node* const> nodes) {
  const int64_t block = std::min(kBlock, element_count(nodes.back()->types[0].shape));
  for (const ir::Node* node : nodes) {
    Instruction instruction{map_kernel(*node), {}, scratch_bytes_};
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const auto inside = std::ranges::find(nodes, node->inputs[i].node);
      instruction.operands[i] =
          inside == nodes.end() ? slot_for(node->inputs[i], block)
                                : Slot{Slot::Space::Scratch, instructions_[inside - nodes.begin()].result};
    }
    instructions_.push_back(instruction);
    scratch_bytes_ += round_up(block * size_of(node->types[0].dtype), kCacheLine);
    cycles_per_element_ += node->kind() == ir::Kind::Unary ? 1 : 0.2;
  }
  if (is_swish(nodes)) instructions_ = {{swish_kernel(), {instructions_[0].operands[0]}, 0}};
  if (nodes.size() == 2 && gate_of(*nodes[1]) && nodes[1]->inputs[0].node == nodes[0])
    instructions_ = {{gate_kernel(), {instructions_[0].operands[0], instructions_[1].operands[1]}, 0}};
}

PointwiseChain::Slot PointwiseChain::slot_for(ir::Value outside, int64_t block) {
  if (const Tensor* scalar = outside.constant(); scalar && scalar->size() == 1) {
    const size_t offset = round_up(constants_.size(), kCacheLine);
    constants_.resize(offset);
    for (int64_t i = 0; i < block; ++i) {
      constants_.insert(constants_.end(), scalar->bytes(), scalar->bytes() + scalar->byte_size());
    }
    return {Slot::Space::Constant, offset};
  }
  const size_t position = std::ranges::find(inputs_, outside) - inputs_.begin();
  if (position == inputs_.size()) inputs_.push_back(outside);
  return {Slot::Space::Input, position};
}

void PointwiseChain::run(const std::byte* const* inputs, std::byte* out, int64_t count,
                         std::byte* scratch) const {
  const auto address = [&](Slot slot) {
    if (slot.space == Slot::Space::Input) return inputs[slot.position];
    return (slot.space == Slot::Space::Constant ? constants_.data() : scratch) + slot.position;
  };
  for (const Instruction& instruction : instructions_) {
    const auto& [a, b, c] = instruction.operands;
    instruction.kernel(address(a), address(b), address(c),
                       &instruction == &instructions_.back() ? out : scratch + instruction.result, count);
  }
}

}  // namespace thaw::cpu
