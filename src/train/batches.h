#pragma once

// Drawing batches from a data set.

#include "train/dataset.h"
#include "train/ranks.h"

namespace thaw::train {

// One rank's share of each batch, gathered into the same two tensors every time. A share that is short is
// filled with copies of an example, labelled kPadding, so that one plan serves all batches.
class Batches {
 public:
  static constexpr int32_t kPadding = -1;

  // `size` counts the examples of all ranks. The examples to come have the type of `like`.
  Batches(const Examples& like, int64_t size, Ranks ranks);

  int64_t size() const { return size_; }
  int64_t share_start() const { return share_start_; }

  // The batch is the examples at up to size() `positions`.
  void gather(const Examples& examples, std::span<const int32_t> positions);

  Tensor inputs;
  Tensor labels;

 private:
  int64_t size_;
  int64_t share_start_;
};

}  // namespace thaw::train
