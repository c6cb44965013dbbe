#pragma once

// Which pixels a resized image is made of.

#include <vector>

#include "ir/ops.h"

namespace thaw::reference {

// An output pixel lies `weight` of the way from input pixel `low` to `high`. Nearest reads `low` alone.
struct ResampleTap {
  int64_t low;
  int64_t high;
  float weight;
};

// For each output position along one axis.
std::vector<ResampleTap> resample_taps(const ir::Resample& op, int64_t input, int64_t output);

}  // namespace thaw::reference
