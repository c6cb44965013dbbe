#pragma once

// The two graphs that a run iterates. The state of each starts with two sums over the examples so far, so
// that nothing need leave the device after a step. A loss that is not finite stays in its sum.

#include "train/dataset/batches.h"
#include "train/options.h"
#include "train/trainable.h"

namespace thaw::train {

// An excess is what rounding has added to its sum, and the next term takes off again.
enum StatePart : uint8_t { kLossSum, kMetricSum, kLossExcess, kMetricExcess, kFirstWeight };

// The sums and their excesses, and then each weight followed by a tensor of zeros for each of the `slots`.
std::vector<Weight> initial_state(std::vector<Weight> weights, const std::vector<std::string>& slots);

// What follows the state among the parameters of the training step: these scalars, and then a batch.
struct StepInputs {
  enum : uint8_t { kDropoutKey, kInverseCount, kStepSize, kDecay, kBatch };

  static std::vector<Tensor> allocate(const Batches& batches);
};

// (state, StepInputs) -> state. The gradients and the sums are those of all ranks.
ir::GraphPtr training_graph(const Trainable& model, const std::vector<Tensor>& state, const Batches& batches,
                            const Dataset& data, const TrainOptions& options, Ranks ranks);

// (state with no slots, a batch) -> state. The sums are this rank's alone.
ir::GraphPtr scoring_graph(const Trainable& model, const std::vector<Tensor>& state, const Batches& batches,
                           const Dataset& data);

// What `body` does to parameters of these tensors' types, ready for a device.
ir::GraphPtr optimized_trace(const std::vector<Tensor>& state, const std::vector<Tensor>& inputs,
                             ir::Body body);

}  // namespace thaw::train
