#pragma once

// Fused pointwise ops.

#include <span>
#include <vector>

#include "backends/cpu/simd/kernels.h"
#include "ir/graph.h"

namespace thaw::cpu {

// Several pointwise nodes as one function. It runs them one after another on a block of elements that stays
// in the level-1 cache, so memory is read and written once, with no code generated.
class PointwiseChain {
 public:
  static constexpr int64_t kBlock = 512;
  static constexpr size_t kMaxNodes = 24;
  static constexpr size_t kMaxInputs = 3 * kMaxNodes;

  // Whether a node with static types may go in a chain.
  static bool supports(const ir::Node& node);

  // The nodes are in graph order, and the last gives the result.
  explicit PointwiseChain(std::span<const ir::Node* const> nodes);

  // What the nodes read from outside, apart from constant scalars.
  const ir::Values& inputs() const { return inputs_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  double cycles_per_element() const { return cycles_per_element_; }

  // For up to kBlock elements. `out` may be one of the inputs, if it has the same dtype.
  void run(const std::byte* const* inputs, std::byte* out, int64_t count, std::byte* scratch) const;

 private:
  struct Slot {
    enum class Space : uint8_t { Input, Constant, Scratch };
    Space space = Space::Scratch;
    size_t position = 0;  // An index into the inputs, or else a byte offset.
  };
  struct Instruction {
    MapKernel kernel;
    Slot operands[3];
    size_t result;
  };

  Slot slot_for(ir::Value outside, int64_t block);

  ir::Values inputs_;
  std::vector<Instruction> instructions_;
  std::vector<std::byte> constants_;  // Each repeated to fill a block.
  size_t scratch_bytes_ = 0;
  double cycles_per_element_ = 0;
};

}  // namespace thaw::cpu
