#pragma once

// Lists of axes, or of their labels.

#include <algorithm>
#include <vector>

namespace thaw::tf {

using Axes = std::vector<int>;

inline bool has(const Axes& axes, int axis) { return std::ranges::count(axes, axis) > 0; }

inline Axes operator+(Axes a, const Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace thaw::tf
