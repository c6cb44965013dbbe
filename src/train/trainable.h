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

// What is trained: a net that was described in text, a loaded model, or a new head alone.
class Trainable {
 public:
  virtual ~Trainable() = default;

  // The weights to train, as they are at the start.
  virtual std::vector<Weight> initial_weights() const = 0;

  // Adds to the current trace the float32[n, width] logits or values for a batch of the data's inputs. There
  // is noise only in training. An example's scores depend on no other example.
  virtual ir::Value scores(const ir::Values& weights, const ir::Values& inputs, const Noise* noise) const = 0;
};

struct Dataset;

// One that is whole, and so can be saved.
class TrainableModel : public Trainable {
 public:
  // Writes, atomically, the model with these values of the weights, as it was trained on the data.
  virtual void save(const std::vector<Tensor>& weights, const Dataset& data,
                    const std::string& folder) const = 0;
};

}  // namespace thaw::train
