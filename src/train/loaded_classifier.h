#pragma once

// Fine-tuning: any model that Thaw loads, as something to train.

#include <memory>
#include <string>

#include "thaw/model.h"
#include "train/classifier.h"

namespace thaw::train {

struct FineTuning {
  std::string path;
  LoadOptions load;
  std::string
      layers;         // A regular expression for the names of the weights to train. By default the trainable.
  std::string input;  // The tensor that takes the examples. By default the model's evident one.
  std::string output;  // The logits, or their softmax. By default the model's evident one.
  NamedTensors feeds;  // Values for other inputs, such as keep_prob.
  std::vector<std::string> resumed_weights;  // Those of a checkpoint, which stand if the model has them.
};

class LoadedClassifier : public Classifier {
 public:
  virtual int64_t classes() const = 0;

  // The range of pixels that the model records, as a net of Thaw's does, and that its graph shows. Empty if
  // none.
  virtual std::string recorded_pixel_range() const = 0;
  virtual std::string evident_pixel_range() const = 0;

  // Throws now what would keep save() from copying the model.
  virtual void check_saving() const = 0;

  // For a checkpoint: what the model holds, and how it is called. Not its path, which may change.
  virtual std::string identity() const = 0;
  // As checkpoints of version 1 have it.
  virtual std::string identity_in_version_1() const = 0;

  // The choices that were made on the user's behalf, a sentence each.
  virtual const std::vector<std::string>& notes() const = 0;
};

// `example` is the shape of one example of the data.
std::unique_ptr<LoadedClassifier> load_classifier(const FineTuning& what, const Shape& example);

}  // namespace thaw::train
