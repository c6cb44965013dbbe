#pragma once

// What the trainer needs of a model.

#include <string>
#include <vector>

#include "ir/trace.h"

namespace thaw::train {

struct Weight {
  std::string name;
  Tensor value;
};

// What dropout draws from, so that a mask depends only on the seed, the step and the example's place in the
// global batch. Both are uint32 scalars.
struct Noise {
  ir::Value key;
  ir::Value first_example;
};

// What is trained: a net that was described in text, or a loaded model.
class Classifier {
 public:
  virtual ~Classifier() = default;

  // The weights to train, as they are at the start.
  virtual std::vector<Weight> initial_weights() const = 0;

  // Adds to the current trace the float32 logits[n, classes] of float32 examples[n, ...], of static shape.
  // There is noise only in training. An example's logits depend on no other example.
  virtual ir::Value logits(const ir::Values& weights, ir::Value examples, const Noise* noise) const = 0;

  // Writes, atomically, the model with these values of the weights.
  virtual void save(const std::vector<Tensor>& weights, const std::string& folder) const = 0;
};

}  // namespace thaw::train
