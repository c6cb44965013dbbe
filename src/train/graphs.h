#pragma once

// The two graphs that a run iterates. The state of each starts with two sums over the examples so far, so
// that nothing need leave the device after a step. A loss that is not finite stays in its sum.

#include "train/batches.h"
#include "train/classifier.h"
#include "train/options.h"

namespace thaw::train {

// An excess is what rounding has added to its sum, and the next term takes off again.
enum StatePart : uint8_t { kLossSum, kCorrectCount, kLossExcess, kCorrectExcess, kFirstWeight };

// The sums and their excesses, and then each weight followed by a tensor of zeros for each of the `slots`.
std::vector<Weight> initial_state(std::vector<Weight> weights, const std::vector<std::string>& slots);

// What follows the state among the parameters of the training step.
struct StepInputs {
  enum : uint8_t { kExamples, kLabels, kDropoutKey, kInverseCount, kStepSize };

  static std::vector<Tensor> allocate(const Batches& batches);
};

// (state, StepInputs) -> state. The gradients and the sums are those of all ranks.
ir::GraphPtr training_graph(const Classifier& classifier, const std::vector<Tensor>& state,
                            const Batches& batches, PixelScale pixels, const OptimizerOptions& optimizer,
                            Ranks ranks);

// (state with no slots, examples, labels) -> state. The sums are this rank's alone.
ir::GraphPtr scoring_graph(const Classifier& classifier, const std::vector<Tensor>& state,
                           const Batches& batches, PixelScale pixels);

}  // namespace thaw::train
