#pragma once

// What the values of a layer's weights allow any device to do with them.

#include <cstdint>
#include <span>

namespace thaw::runtime {

// Whether the weights are all whole or all of one sign, as no trained layer's are. Such a filter counts or
// averages, often over a mask, and the model relies on its zeros and whole numbers being exact.
bool needs_exact_sums(std::span<const float> weights);

// The weights of a convolution: [taps, channels, filters], or [taps, filters, channels] if `transposed`.
struct FilterView {
  std::span<const float> weights;
  int64_t channels;
  int64_t filters;
  bool transposed = false;
};

// Not if it needs exact sums, or masks out a tap or most channels: winograd_rule.h takes a window's inputs
// for the size of its terms, which holds only for a filter that reads them.
bool suits_winograd(const FilterView& filter);

}  // namespace thaw::runtime
