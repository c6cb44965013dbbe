#include "train/dataset/batches.h"

#include <numeric>

#include "base/shape.h"

namespace thaw::train {

Batches::Batches(const Examples& like, int64_t size, Ranks ranks)
    : size_(size), share_start_(ranks.rank() * ceil_div(size, ranks.size())) {
  const int64_t share = ceil_div(size, ranks.size());
  for (const Column& column : like.inputs) inputs.push_back(column.allocate(share));
  labels = Column(like.labels).allocate(share);
  presence = Tensor(DType::F32, {share});
}

void Batches::gather(const Examples& examples, std::span<const int32_t> positions) {
  const Column all_labels(examples.labels);
  for (int64_t row = 0; row < presence.size(); ++row) {
    const bool is_real = share_start_ + row < std::ssize(positions);
    const int32_t example = positions[is_real ? share_start_ + row : 0];
    for (size_t i = 0; i < inputs.size(); ++i)
      examples.inputs[i].copy_row(examples.row_of(example), inputs[i], row);
    all_labels.copy_row(example, labels, row);
    presence.data<float>()[row] = is_real ? 1 : 0;
  }
}

std::vector<Tensor> Batches::tensors() const {
  std::vector<Tensor> all = inputs;
  all.insert(all.end(), {labels, presence});
  return all;
}

std::vector<int32_t> in_order(int64_t count) {
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

std::span<const int32_t> nth_batch(std::span<const int32_t> positions, int64_t n, int64_t size) {
  return positions.subspan(n * size, std::min(size, std::ssize(positions) - n * size));
}

}  // namespace thaw::train
