#pragma once

// Reading and checking class labels.

#include <string>

#include "thaw/tensor.h"

namespace thaw::train {

inline constexpr int64_t kMostClasses = 1 << 20;

// int32[n] from whole numbers of shape [n] or [n,1], or from one-hot rows. `name` is for messages.
Tensor read_labels(const Tensor& stored, const std::string& name);

// One more than the largest label. Throws if that label looks like a fault and not like a class.
int64_t count_classes(const Tensor& labels, const std::string& name);

void expect_classes(const Tensor& labels, const std::string& name, int64_t classes);

}  // namespace thaw::train
