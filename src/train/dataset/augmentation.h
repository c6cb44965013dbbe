#pragma once

// Flipping and cropping pictures at random.

#include "train/dataset/batches.h"

namespace thaw::train {

struct Augmentation {
  bool is_wanted() const { return flip || crop > 0; }

  bool flip = false;  // Left to right, half the time.
  int64_t crop = 0;   // From the picture with a mirrored border of so many pixels, in its own size.
};

class Augmenter {
 public:
  // Throws unless just one of the inputs is a picture, and is larger than the border.
  Augmenter(Augmentation how, const std::vector<InputType>& inputs, uint64_t seed);

  // What happens to an example depends only on the seed, the step and its place in the whole batch.
  void apply(Batches& batches, int64_t step) const;

 private:
  Augmentation how_;
  uint64_t seed_;
  size_t input_ = 0;
  int64_t planes_ = 1, height_ = 0, width_ = 0, pixel_bytes_ = 0;
};

}  // namespace thaw::train
