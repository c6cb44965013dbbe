#pragma once

// SGD, Adam and AdamW, as core graphs.

#include <string>
#include <vector>

#include "ir/graph.h"
#include "train/options.h"

namespace thaw::train {

std::string name_of(OptimizerOptions::Kind kind);

// With its usual learning rate and weight decay.
OptimizerOptions optimizer_named(const std::string& name);

// What the optimiser remembers of each weight. Each has the weight's shape, and starts at zero.
std::vector<std::string> slot_names(const OptimizerOptions& optimizer);

// What changes from step to step.
template <class Number>
struct Rates {
  Number step_size;  // The learning rate, with Adam's bias corrections.
  Number decay;      // The share of a weight that is taken off.
};

// The first step is 0.
Rates<float> rates_at(const OptimizerOptions& optimizer, int64_t step);

// Adds to the current trace the next values of a weight and of its slots, which follow it in `current`.
ir::Values update(const OptimizerOptions& optimizer, std::span<const ir::Value> current, ir::Value gradient,
                  Rates<ir::Value> rates);

}  // namespace thaw::train
