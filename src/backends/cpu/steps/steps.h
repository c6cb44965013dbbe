#pragma once

// The steps. Unless it says otherwise, a function here takes a node whose inputs and results fit the arena
// and are not empty, and returns null if it has no kernel for the node.

#include "backends/cpu/epilogue.h"
#include "backends/cpu/step.h"

namespace thaw::cpu {

struct Attention;
struct RowGroup;

using StepPtr = std::unique_ptr<Step>;

inline Pixels pixels_of(const CallState& call, const Operand& operand) {
  return {call.bytes(operand), operand.stride};
}

// A layer with the values that it reads and writes.
struct BoundLayer {
  const ir::Node* node;
  std::shared_ptr<const Layer> layer;
  ir::Value input;
  ir::Value residual;  // May be null.
  ir::Value output;
};

StepPtr make_layer_step(BoundLayer bound);

// Whether `next`, which alone reads the last layer's output, gains by running interleaved with the chain.
bool should_extend_chain(const Context& context, std::span<const BoundLayer> chain, const Layer& next);

// Several layers run a band of rows at a time, and what passes between them never leaves the cache.
StepPtr make_chain_step(const Context& context, std::vector<BoundLayer> chain);

// Where among a step's operands the output and the computed parts of its epilogue are.
class EpilogueOperands {
 public:
  EpilogueOperands() = default;
  EpilogueOperands(Step& step, const EpilogueMatch& match, Operand::Access access);  // Adds them.

  Images images(const Step& step, const CallState& call) const;

 private:
  size_t bias_ = 0, residual_ = 0, gate_ = 0;  // 0 for none.
};

// For a convolution whose filter is computed.
struct ComputedLayers {
  std::unique_ptr<Layer> fastest;
  std::unique_ptr<Layer> plainest;  // For values that do not suit the fastest, if there can be any.
  bool flips = false;               // Whether they are ordinary convolutions that stand for a transposed one.
  std::unique_ptr<Layer> unpadded;  // For a transposed one whose weights are not all finite.
};
StepPtr make_computed_layer_step(const ir::Node& node, const EpilogueMatch& match, ComputedLayers layers);

// A MatMul whose right operand cannot be packed ahead of the run. Takes the nodes that it reads through.
StepPtr make_matmul_step(const Context& context, const ir::Node& node, EpilogueMatch match, Uses& uses);

StepPtr make_attention_step(const Context& context, Attention attention);
StepPtr make_row_step(const Context& context, const RowGroup& group);

// Whether a gather may be put off. That keeps its source alive, so that an update of it, such as a swap of
// two rows in a loop, would have to copy it all.
bool can_wait(const ir::Node& gather, const Uses& uses);

// Any node. Takes it, and a gather of its updates, if it is a scatter that has a kernel.
StepPtr match_scatter(const Context& context, const ir::Node& node, Uses& uses);

// For ConvFilterGrad and PoolGrad, with the geometry of the forward op.
StepPtr make_filter_gradient_step(const Context& context, const ir::Node& node, const Geometry& geometry);
StepPtr make_pool_gradient_step(const Context& context, const ir::Node& node, const Geometry& geometry);

// The nodes, of one shape, form one chain. Takes the slices that only they read.
StepPtr make_pointwise_step(std::span<const ir::Node* const> nodes, Uses& uses);

// registry.cc says which ops and types these take.
StepPtr make_copy_step(Context& context, const ir::Node& node);
StepPtr make_slice_step(Context& context, const ir::Node& node);
StepPtr make_gather_step(Context& context, const ir::Node& node);
StepPtr make_reduce_step(Context& context, const ir::Node& node);
StepPtr make_arg_reduce_step(Context& context, const ir::Node& node);
StepPtr make_scan_step(Context& context, const ir::Node& node);
StepPtr make_sort_step(Context& context, const ir::Node& node);
StepPtr make_wide_matmul_step(Context& context, const ir::Node& node);
StepPtr make_fourier_step(Context& context, const ir::Node& node);
StepPtr make_resample_step(Context& context, const ir::Node& node);
StepPtr make_softmax_step(Context& context, const ir::Node& node);
StepPtr make_lstm_step(Context& context, const ir::Node& node);
StepPtr make_dropout_step(Context& context, const ir::Node& node);
StepPtr make_adam_step(Context& context, const ir::Node& node);
StepPtr make_scalar_loop_step(Context& context, const ir::Node& node);
StepPtr make_check_step(const ir::Node& node);

// Any node, on the reference interpreter.
StepPtr make_reference_step(const ir::Node& node);

// Pure nodes whose shapes depend on data. They get a plan of their own for the shapes that turn up, unless
// they are so little work that the interpreter would be done sooner.
StepPtr make_deferred_step(Context& context, std::span<const ir::Node* const> nodes,
                           const ir::Values& results);

// The compiler gives these three their operands and regions. A move assigns all its outputs at once.
StepPtr make_move_step();
StepPtr make_branch_step();
StepPtr make_loop_step();

// For a step that has found its node's inputs to be wrong: throws the reference interpreter's error.
[[noreturn]] void fail_as_reference(const Step& step, CallState& call);

// Gives the step the node's inputs and results as its operands.
void adopt(Step& step, const ir::Node& node, std::string algorithm,
           Operand::Access access = Operand::Access::Dense);

}  // namespace thaw::cpu
