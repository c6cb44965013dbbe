#pragma once

// A fresh dense layer on a model's features, and the model that the two make.

#include "frontends/tensorflow/write/saved_model.h"
#include "train/tuning/subject.h"

namespace thaw::train::tuning {

class NewHead final : public Trainable {
 public:
  // Its weights' names are not among those of the `body`.
  NewHead(int64_t features, int64_t width, uint64_t seed, const std::vector<StoredWeight>& body);

  // The kernel and the bias.
  std::vector<Weight> initial_weights() const override;
  ir::Value scores(const ir::Values& weights, const ir::Values& features, const Noise* noise) const override;

  // The subject, with its names, under this head. The head's values come after those of the body.
  tf::SavedModel joined(const Subject& subject, const Update& update, const Dataset& data) const;

 private:
  Shape kernel_shape_;
  uint64_t seed_;
  std::string name_ = "new_head";
};

}  // namespace thaw::train::tuning
