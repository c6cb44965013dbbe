#include "train/dataset/dataset.h"

namespace thaw::train {

Examples Examples::subset(std::span<const int32_t> examples) const {
  if (examples.empty()) return {};
  const Column all_labels(labels);
  Examples part{inputs, all_labels.allocate(std::ssize(examples))};
  for (const int32_t example : examples) {
    all_labels.copy_row(example, part.labels, std::ssize(part.rows));
    part.rows.push_back(static_cast<int32_t>(row_of(example)));
  }
  return part;
}

Tensor Examples::gathered(size_t input) const {
  Tensor all = inputs[input].allocate(count());
  for (int64_t example = 0; example < count(); ++example)
    inputs[input].copy_row(row_of(example), all, example);
  return all;
}

ir::Type InputType::batch_of(int64_t count) const {
  ir::Type type{is_pixels ? DType::F32 : dtype, shape};
  type.shape.insert(type.shape.begin(), count);
  return type;
}

}  // namespace thaw::train
