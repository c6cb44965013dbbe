#pragma once

// Which of a model's tensors were learned, and which are meant to be trained further.

#include "train/tuning/subject.h"

namespace thaw::train::tuning {

enum class Role : uint8_t {
  Fixed,   // A statistic, or a constant of the architecture.
  Frozen,  // It was learned, but the file says that it is not trainable.
  Trainable,
};

struct StoredWeight {
  std::string name;  // Of its node.
  Tensor value;      // The model's own, which its storage identifies.
  bool is_variable = false;
  Role role = Role::Fixed;
  bool is_plain = false;  // A kernel, bias or scale, as opposed to a divisor, a centre or an exponent.
};

// Every float variable and constant that the logits depend on, in the order of their first use.
std::vector<StoredWeight> find_weights(const Subject& subject);

// The tensor that a node holds, if it is a float constant.
const tf::LazyTensor* float_constant(const tf::NodeDef& node);

}  // namespace thaw::train::tuning
