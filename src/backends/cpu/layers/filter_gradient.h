#pragma once

// The gradient of a flat convolution with respect to its filter: a sum over the whole batch.

#include "backends/cpu/layers/layer.h"

namespace thaw::cpu {

// The filter falls into blocks of channels whose sums stay in the cache, and the batch into units.
class FilterGradient {
 public:
  struct Task {
    Pixels input;
    Pixels gradient;
    int64_t block;
    int64_t first_unit, end_unit;
    float* filter;  // Receives the block's part of the sum over these units.
    float* scratch;
  };

  virtual ~FilterGradient() = default;
  virtual void compute(const Task& task) const = 0;

  std::string algorithm;
  int64_t blocks = 1;
  int64_t units = 0;
  int64_t scratch_floats = 0;
  double cycles = 0;
};

std::unique_ptr<FilterGradient> make_direct_filter_gradient(const Context& context, const Geometry& geometry);

// Null if no transform fits. A NaN or an infinity spreads to taps that it should not reach.
std::unique_ptr<FilterGradient> make_winograd_filter_gradient(const Context& context,
                                                              const Geometry& geometry);

}  // namespace thaw::cpu
