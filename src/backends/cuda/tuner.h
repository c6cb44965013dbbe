#pragma once

// Choosing among the ways to compute each group of nodes.

#include "backends/cuda/context.h"

namespace thaw::cuda {

// A recipe for each group, in order, with its kernels loaded. Where there are several ways, they are timed.
std::vector<Recipe> choose_recipes(Context& context, const Fusion& fusion, bool is_training);

}  // namespace thaw::cuda
