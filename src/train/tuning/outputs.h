#pragma once

// Finding, behind what a model gives, the scores that a loss takes or the features that a new head does.

#include "train/loss.h"

namespace thaw::train::tuning {

// What an output turns out to be, from the least sure sign of a classifier to the surest.
enum class Ending : uint8_t { Features, Scores, Choice, Sigmoid, Probabilities, Softmax };

struct Reading {
  ir::Value value;  // float32[count, width]
  Ending ending;
  std::string node;  // That computes them.
  std::vector<std::string> notes;
  bool is_one_number = false;  // As in LoadedModel.
  size_t averaged_axes = 0;    // Of features.
};

// A model's output in the current trace, for `count` examples.
struct Output {
  std::string name;
  ir::Value value;
  int64_t count;
};

// Logits or values. Throws if the loss cannot take what the output is.
Reading scores_behind(const Output& output, Loss loss);

// What the last layer takes, or else the output itself; always that if it `is_named` by the user and is no
// classifier's. Any axes between the first and the last are averaged. The count may be kUnknown.
Reading features_behind(const Output& output, const ir::Values& examples, bool is_named);

}  // namespace thaw::train::tuning
