#pragma once

// Which of a model's tensors were learned.

#include "train/tuning/subject.h"

namespace thaw::train::tuning {

struct StoredWeight {
  std::string name;  // Of its node.
  Tensor value;      // The model's own, which its storage identifies.
  bool is_variable = false;
};

// In the order of their first use.
std::vector<StoredWeight> find_weights(const Subject& subject);

// The tensor that a node holds, if it is a float constant.
const formats::LazyTensor* float_constant(const formats::NodeDef& node);

}  // namespace thaw::train::tuning
