#pragma once

// Reading an output as the scores of classes.

#include <span>

#include "thaw/model.h"

namespace thaw::session {

// The `given` labels or, if there are none, those that the model holds for the output.
std::vector<std::string> labels_for(const Model& model, const std::string& output,
                                    const std::vector<std::string>& given);

// How many classes the tensor would score, as the last axis after a batch; 0 if it cannot be such scores.
int64_t class_count(const Tensor& tensor);

// Up to `count` of them, the best first. NaN comes before all, so that it is seen.
std::vector<int64_t> best_classes(std::span<const double> scores, int64_t count);

// For a file with as many labels as no result has classes.
[[noreturn]] void fail_as_unfit(const std::string& path, size_t labels, const NamedTensors& results);

}  // namespace thaw::session
