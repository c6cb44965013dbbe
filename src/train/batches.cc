#include "train/batches.h"

#include <cstring>

#include "base/shape.h"

namespace thaw::train {

Batches::Batches(const Examples& like, int64_t size, Ranks ranks)
    : size_(size), share_start_(ranks.rank() * ceil_div(size, ranks.size())) {
  Shape shape = like.inputs.shape();
  shape[0] = ceil_div(size, ranks.size());
  inputs = Tensor(like.inputs.dtype(), shape);
  labels = Tensor(DType::I32, {shape[0]});
}

void Batches::gather(const Examples& examples, std::span<const int32_t> positions) {
  const size_t bytes = inputs.byte_size() / labels.size();
  const int32_t* all_labels = examples.labels.data<int32_t>();
  int32_t* share_labels = labels.data<int32_t>();
  for (int64_t row = 0; row < labels.size(); ++row) {
    const bool real = share_start_ + row < std::ssize(positions);
    const size_t position = positions[real ? share_start_ + row : 0];
    std::memcpy(inputs.bytes() + row * bytes, examples.inputs.bytes() + position * bytes, bytes);
    share_labels[row] = real ? all_labels[position] : kPadding;
  }
}

}  // namespace thaw::train
