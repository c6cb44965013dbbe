#pragma once

// The steps. Unless it says otherwise, a function here takes a node whose inputs and results fit the arena
// and are not empty, and returns null if it has no kernel for the node.

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/step.h"

namespace thaw::cpu {

using StepPtr = std::unique_ptr<Step>;

// A layer with the values that it reads and writes.
struct BoundLayer {
  const ir::Node* node;
  std::shared_ptr<const Layer> layer;
  ir::Value input;
  ir::Value residual;  // May be null.
  ir::Value output;
};

// Whether `next`, which alone reads the last layer's output, gains by running interleaved with the chain.
bool should_extend_chain(const Context& context, std::span<const BoundLayer> chain, const Layer& next);

// Several layers run a band of rows at a time, and what passes between them never leaves the cache.
StepPtr make_layer_step(const Context& context, std::vector<BoundLayer> chain);

// A convolution whose filter is computed: the layer is made anew for each call.
using LayerFactory = std::function<std::unique_ptr<Layer>(const Tensor& filter)>;
StepPtr make_late_layer_step(const ir::Node& node, LayerFactory factory);

// The nodes, of one shape, go on one Tape.
StepPtr make_pointwise_step(std::span<const ir::Node* const> nodes);

// Transpose, Broadcast, Slice, UpdateSlice, Concat, Pad and Gather.
StepPtr make_movement_step(const ir::Node& node);

// MatMul, Reduce, Resample and the softmaxes.
StepPtr make_numeric_step(const Context& context, const ir::Node& node);

// Check, and a While of scalars that becomes machine code.
StepPtr make_control_step(const ir::Node& node);

// Any node, on the reference interpreter.
StepPtr make_reference_step(const ir::Node& node);

// Pure nodes whose shapes depend on data. They get a plan of their own for the shapes that turn up.
StepPtr make_deferred_step(Context& context, std::span<const ir::Node* const> nodes,
                           const ir::Values& results);

// The compiler gives these three their operands and regions. A move assigns all its outputs at once.
StepPtr make_move_step();
StepPtr make_branch_step();
StepPtr make_loop_step();

// For a step that has found its node's inputs to be wrong: throws the error that the reference gives for
// them.
[[noreturn]] void fail_as_reference(const Step& step, Frame& frame);

// Gives the step the node's inputs and results as its operands.
void adopt(Step& step, const ir::Node& node, std::string algorithm,
           Operand::Access access = Operand::Access::Dense);

}  // namespace thaw::cpu
