#include "runtime/filters.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace thaw::runtime {
namespace {

// Filters and channels that pruning has removed altogether do not count.
bool is_masked(const FilterView& view) {
  const int64_t channels = view.channels, filters = view.filters;
  const int64_t taps = std::ssize(view.weights) / (channels * filters);
  const auto reads = [&](int64_t tap, int64_t c, int64_t k) {
    return view.weights[tap * channels * filters + (view.transposed ? k * channels + c : c * filters + k)] !=
           0;
  };
  const auto any_below = [](int64_t count, auto holds) {
    int64_t i = 0;
    while (i < count && !holds(i)) ++i;
    return i < count;
  };

  std::vector<int64_t> channels_read(filters);
  int64_t live_channels = 0;
  for (int64_t c = 0; c < channels; ++c) {
    bool is_live = false;
    for (int64_t k = 0; k < filters; ++k) {
      const bool is_read = any_below(taps, [&](int64_t tap) { return reads(tap, c, k); });
      channels_read[k] += is_read;
      is_live |= is_read;
    }
    live_channels += is_live;
  }
  return any_below(filters, [&](int64_t k) {
    const auto is_skipped = [&](int64_t tap) {
      return !any_below(channels, [&](int64_t c) { return reads(tap, c, k); });
    };
    return channels_read[k] > 0 && (2 * channels_read[k] <= live_channels || any_below(taps, is_skipped));
  });
}

}  // namespace

bool needs_exact_sums(std::span<const float> weights) {
  return std::ranges::all_of(weights, [](float w) { return w == std::floor(w); }) ||
         std::ranges::all_of(weights, [](float w) { return w >= 0; }) ||
         std::ranges::all_of(weights, [](float w) { return w <= 0; });
}

bool suits_winograd(const FilterView& filter) {
  return !needs_exact_sums(filter.weights) && !is_masked(filter);
}

}  // namespace thaw::runtime
