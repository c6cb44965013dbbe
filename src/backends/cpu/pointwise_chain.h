#pragma once

// Fused pointwise ops.

#include <span>
#include <vector>

#include "backends/cpu/tape.h"

namespace thaw::cpu {

// Several pointwise nodes as one function of a block of elements.
class PointwiseChain {
 public:
  static constexpr int64_t kBlock = 1024;
  static constexpr size_t kMaxNodes = 24;
  static constexpr size_t kMaxInputs = 3 * kMaxNodes;

  // Whether a node with static types may go in a chain that must not throw.
  static bool supports(const ir::Node& node);

  // The nodes are in graph order, and the last gives the result. One that only moves elements is passed over.
  explicit PointwiseChain(std::span<const ir::Node* const> nodes);

  // What the nodes read from outside, apart from constant scalars.
  const ir::Values& inputs() const { return inputs_; }
  size_t scratch_bytes() const { return tape_.scratch_bytes(); }
  double cycles_per_element() const { return tape_.cycles_per_row(); }

  // For up to kBlock elements. `out` may be one of the inputs, if it has the same dtype.
  void run(const std::byte* const* inputs, std::byte* out, int64_t count, std::byte* scratch) const {
    tape_.run(inputs, out, count, scratch);
  }

 private:
  void record(std::span<const ir::Node* const> nodes);
  Tape::Slot slot_for(ir::Value outside);

  ir::Values inputs_;
  Tape tape_;
};

}  // namespace thaw::cpu
