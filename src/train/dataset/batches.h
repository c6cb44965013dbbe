#pragma once

// Drawing batches from a data set.

#include "train/dataset/dataset.h"
#include "train/ranks.h"

namespace thaw::train {

// One rank's share of each batch, gathered into the same tensors every time. A share that is short is filled
// with copies of an example, which count for nothing, so that one plan serves all batches.
class Batches {
 public:
  // `size` counts the examples of all ranks. The examples to come have the type of `like`.
  Batches(const Examples& like, int64_t size, Ranks ranks);

  int64_t size() const { return size_; }
  int64_t share_start() const { return share_start_; }

  // The batch is the examples at up to size() `positions`.
  void gather(const Examples& examples, std::span<const int32_t> positions);

  // The inputs, the labels and the presence.
  std::vector<Tensor> tensors() const;

  std::vector<Tensor> inputs;
  Tensor labels;
  Tensor presence;  // float32: 1 for an example, and 0 for a copy.

 private:
  int64_t size_;
  int64_t share_start_;
};

// From 0 to `count`.
std::vector<int32_t> in_order(int64_t count);

// The last may be short.
std::span<const int32_t> nth_batch(std::span<const int32_t> positions, int64_t n, int64_t size);

}  // namespace thaw::train
