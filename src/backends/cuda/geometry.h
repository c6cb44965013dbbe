#pragma once

// The sizes of a convolution or a pool, as kernels take them.

#include <array>
#include <optional>
#include <string>

#include "ir/graph.h"

namespace thaw::cuda {

// How a window moves over images, in the forward direction. Missing axes come first, and have a size of 1.
struct Geometry {
  struct Axis {
    int64_t input = 1, output = 1, size = 1, stride = 1, dilation = 1, pad = 0;
  };

  int64_t batch = 1;
  std::array<Axis, 3> axes;
  int64_t channels = 1, filters = 1, groups = 1;

  int64_t input_pixels() const { return batch * product(&Axis::input); }
  int64_t output_pixels() const { return batch * product(&Axis::output); }
  int64_t taps() const { return product(&Axis::size); }
  int64_t product(int64_t Axis::* field) const { return axes[0].*field * axes[1].*field * axes[2].*field; }

  // Whether each output pixel is made of the input pixel of the same number.
  bool is_pointwise() const;

  // The Window of kernels/window.cuh.
  std::string type_name() const;
};

// For the kinds from Conv to Resample. Nothing if there are more than three axes, or a window is so large
// that positions could overflow.
std::optional<Geometry> geometry_of(const ir::Node& node);

}  // namespace thaw::cuda
