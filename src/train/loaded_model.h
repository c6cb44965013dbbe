#pragma once

// Fine-tuning: any model that Thaw loads, as something to train.

#include <memory>
#include <string>

#include "thaw/model.h"
#include "train/trainable.h"

namespace thaw::train {

struct FineTuning {
  std::string path;
  LoadOptions load;
  bool new_head = false;  // Whether a fresh layer takes the place of the last.
  uint64_t seed = 0;      // Of that layer's weights.

  // A regular expression for the weights to train. By default the trainable, or only the new head.
  std::string layers;
  std::string input;   // The tensor that takes the examples. By default the model's evident one.
  std::string output;  // The logits or their softmax, or a new head's features. By default the evident one.
  NamedTensors feeds;  // Values for other inputs, such as keep_prob.
  std::vector<std::string> resumed_weights;  // Those of a checkpoint, which stand if the model has them.
};

class LoadedModel : public TrainableModel {
 public:
  // Of its scores.
  virtual int64_t width() const = 0;
  // With no sigmoid, as a regressor does. The cross-entropy takes it for the logit of the second class of
  // two.
  virtual bool gives_one_number() const = 0;

  // The names of its classes, the range of pixels that it records, and the range that its graph shows. Each
  // is empty if there is none.
  virtual std::vector<std::string> recorded_classes() const = 0;
  virtual std::string recorded_pixel_range() const = 0;
  virtual std::string evident_pixel_range() const = 0;

  // Each throws now what a step, or save(), would throw later.
  virtual void check_inputs(const Dataset& data) const = 0;
  virtual void check_saving(const Dataset& data) const = 0;

  // Null unless a new head is all that is trained. It then has the same weights, and its input is features().
  virtual const Trainable* lone_head() const = 0;
  virtual ir::Value features(const ir::Values& inputs) const = 0;

  // What the model holds and how it is called, as a checkpoint of this version has it. Not its path, which
  // may change.
  virtual std::string identity(int64_t version) const = 0;

  // The choices that were made on the user's behalf, a sentence each.
  virtual const std::vector<std::string>& notes() const = 0;
};

// Only the types of the data's inputs and labels matter.
std::unique_ptr<LoadedModel> load_model(const FineTuning& what, const Dataset& data);

}  // namespace thaw::train
