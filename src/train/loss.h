#pragma once

// The losses, and the metric that goes with each. They follow Keras's formulas.

#include <string_view>

#include "ir/graph.h"

namespace thaw::train {

enum class Loss : uint8_t {
  CrossEntropy,        // Of a softmax, for one class in each example.
  BinaryCrossEntropy,  // Of sigmoids, for any number of labels.
  SquaredError,
  AbsoluteError,
};

constexpr bool is_regression(Loss loss) { return loss == Loss::SquaredError || loss == Loss::AbsoluteError; }

// Takes Keras's names too.
Loss loss_named(std::string_view name);
std::string_view name_of(Loss loss);
std::string_view metric_of(Loss loss);

// float32[n] each.
struct Measures {
  ir::Value loss;
  ir::Value metric;
};

// `scores` are float32[n, width], logits or values, and `labels` are as Examples has them.
Measures measure(Loss loss, ir::Value scores, ir::Value labels);

// Probabilities for logits, and values as they are.
ir::Value activated(Loss loss, ir::Value scores);

}  // namespace thaw::train
