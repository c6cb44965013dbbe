#pragma once

// SGD and Adam, as core graphs.

#include <string>
#include <vector>

#include "ir/graph.h"
#include "train/options.h"

namespace thaw::train {

std::string name_of(OptimizerOptions::Kind kind);

// What the optimiser remembers of each weight. Each has the weight's shape, and starts at zero.
std::vector<std::string> slot_names(const OptimizerOptions& optimizer);

// The learning rate with Adam's bias corrections. The first step is 0.
float step_size(const OptimizerOptions& optimizer, int64_t step);

// Adds to the current trace the next values of a weight and of its slots, which follow it in `current`.
ir::Values update(const OptimizerOptions& optimizer, std::span<const ir::Value> current, ir::Value gradient,
                  ir::Value step_size);

}  // namespace thaw::train
