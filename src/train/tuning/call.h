#pragma once

// What to feed a model that is being fine-tuned.

#include "train/dataset/dataset.h"
#include "train/tuning/tunable.h"

namespace thaw::train::tuning {

// Chooses the inputs for the data's and values for the others, or says what the user must give.
Call plan_call(const Tunable& model, const FineTuning& what, const std::vector<InputType>& data,
               const std::string& output, std::vector<std::string>& notes);

// How a batch of examples is fed.
struct Layout {
  // For so many examples, which may be kUnknown.
  Shape shape(int64_t count) const;

  Shape item;
  int64_t fixed_batch = 0;  // If not 0, the model takes just so many at a time.
  bool has_batch_axis = true;
};

// The shapes that an input would take an example in, the likeliest first. Throws if there is none.
std::vector<Layout> layouts_for(const TensorSpec& input, const Shape& example);

// Throws if the input's type would change any of the values.
void expect_feedable(const TensorSpec& input, const Column& values);

}  // namespace thaw::train::tuning
