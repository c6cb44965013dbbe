#pragma once

// Direct convolution of a few pixels here and there, for a layer whose own algorithm does not suit them.

#include "backends/cpu/layers/layer.h"

namespace thaw::cpu {

// Weights are packed as they are needed, so the rare case costs no memory.
struct ScatteredConvolution {
  static constexpr int64_t kMostPixels = 96;
  static constexpr int64_t kDepth = 128;  // Of what is packed at a time.
  static constexpr int64_t kScratchFloats = (kMostPixels + kDepth) * kMaxPanelWidth;

  struct Pixel {
    int64_t plane, y, x;
  };

  // Returns [pixels, kMaxPanelWidth] sums, of up to one panel of filters from `first` on.
  const float* sum(std::span<const Pixel> pixels, int64_t first, int64_t count, float* scratch) const;

  const Geometry& geometry;
  const Pixels& input;
  const float* zeros;  // One pixel of padding.
  const float* filter;
};

}  // namespace thaw::cpu
