#pragma once

// Taking times, and summing them up.

#include <algorithm>
#include <vector>

#include "thaw/profile.h"

namespace thaw {

// Interpolated, as NumPy's is. `values` must not be empty.
inline double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return values[below] + (values[above] - values[below]) * (position - static_cast<double>(below));
}

// A median, with the 10th and 90th percentiles.
struct Spread {
  double low = 0;
  double median = 0;
  double high = 0;
};

inline Spread spread_of(const std::vector<double>& values) {
  return {quantile(values, 0.1), quantile(values, 0.5), quantile(values, 0.9)};
}

// Round by round, so that a change in the machine's speed cancels out.
inline Spread ratio_of(std::vector<double> numerators, const std::vector<double>& denominators) {
  for (size_t i = 0; i < numerators.size(); ++i) numerators[i] /= denominators.at(i);
  return spread_of(numerators);
}

// On the clock that all processes share.
double monotonic_seconds();

// Leaves out the runs that list other steps than the first, and the steps that no run reached.
Profile median_profile(const std::vector<Profile>& runs);

}  // namespace thaw
