#pragma once

// Compares a benchmark with an earlier one.

#include "tools/bench/bench.h"

namespace thaw::tools {

// How Thaw's time has changed at one setting.
struct Change {
  std::string setting;
  std::string yardstick;  // The peer whose time it is measured in, or empty for seconds.
  double factor = 1;      // Above 1 is slower.
  bool regressed = false;
};

// One for each setting that both reports have. Throws if there is none. `allowed` is a fraction.
std::vector<Change> changes_since(const BenchReport& baseline, const BenchReport& report, double allowed);

}  // namespace thaw::tools
