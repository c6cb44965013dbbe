#pragma once

// Results as text for people.

#include <string>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::cli {

// A small tensor's values, or a large one's ends and statistics. Each line is indented and terminated.
std::string summarize(const Tensor& tensor);

// The best classes of each example, for scores with as many classes as there are labels.
std::string top_classes(const Tensor& scores, const std::vector<std::string>& labels, int count);

}  // namespace thaw::cli
