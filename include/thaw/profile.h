#pragma once

// Where the time of a run went.

#include <string>
#include <vector>

namespace thaw {

// One step of one run. A step may do the work of several of the model's nodes.
struct StepProfile {
  std::string name;          // The model's node that the step is named after.
  std::string op;            // That node's op.
  std::string algorithm;     // Such as "winograd F(4,3) +bias +clamp".
  std::string result;        // Such as "float32[1,56,56,64]".
  double flops = 0;          // Of the direct algorithm; 0 where arithmetic is not the point.
  double start_seconds = 0;  // Since the run began.
  double seconds = 0;
};

using Profile = std::vector<StepProfile>;

}  // namespace thaw
