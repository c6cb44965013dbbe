#pragma once

// A layer computes any tile of its output from channels-last images, on the calling thread. Who calls
// it, and where the images lie, is a step's business: that is what lets layers run interleaved, a few rows at
// a time, and write straight into a concatenation.

#include <array>
#include <optional>

#include "backends/cpu/context.h"
#include "backends/cpu/pointwise_chain.h"
#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

// Depth, height, width. A problem with fewer spatial axes has ones in front.
using Spatial = std::array<int64_t, 3>;

constexpr int64_t volume(const Spatial& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

struct Geometry {
  int64_t batch = 1;
  Spatial input = {1, 1, 1};
  Spatial output = {1, 1, 1};
  Spatial kernel = {1, 1, 1};
  Spatial strides = {1, 1, 1};
  Spatial dilations = {1, 1, 1};
  Spatial pad_before = {0, 0, 0};
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  int64_t element_bytes = kFloat;  // 1 in a quantised layer.

  int64_t input_pixels() const { return batch * volume(input); }
  int64_t output_pixels() const { return batch * volume(output); }
  bool is_flat() const { return input[0] == 1 && output[0] == 1 && kernel[0] == 1 && pad_before[0] == 0; }
  bool is_depthwise() const { return groups > 1 && groups == input_channels && groups == output_channels; }
  bool is_pointwise() const {
    return volume(kernel) == 1 && volume(strides) == 1 && input == output && pad_before == Spatial{};
  }
  // The row of the input, which may lie in the padding, under the top of an output row's window.
  int64_t top_row(int64_t output_row) const { return output_row * strides[1] - pad_before[1]; }
  int64_t window_height() const { return (kernel[1] - 1) * dilations[1] + 1; }
};

// out = activation(clamp(scale * sum + bias + residual)), with one scale and bias for each channel.
struct Epilogue {
  std::vector<float> scale;  // Empty for none, as is the bias.
  std::vector<float> bias;
  float low = -kInfinity;
  float high = kInfinity;
  std::optional<PointwiseChain> activation;  // Of one input.
  bool has_computed_bias = false;
  bool has_gate = false;  // See Store.
};

// Such as " +bias +clamp".
std::string describe(const Epilogue& epilogue, bool has_residual);

// Pixels are numbered through the whole batch. Those from `first` on are in memory.
struct Pixels {
  void* data = nullptr;
  int64_t stride = 0;
  int64_t first = 0;
  bool in_cache = false;

  template <class Element = float>
  Element* at(int64_t pixel) const {
    return static_cast<Element*>(data) + (pixel - first) * stride;
  }
};

// The plane of the input under one of an output plane's taps, or -1 in the padding. Both count through the
// batch.
inline int64_t plane_under(const Geometry& g, int64_t plane, int64_t kz) {
  const int64_t z = plane % g.output[0] * g.strides[0] - g.pad_before[0] + kz * g.dilations[0];
  return z >= 0 && z < g.input[0] ? plane / g.output[0] * g.input[0] + z : -1;
}

// The input pixel under a tap of the window of a flat output's pixel, or null in the padding.
inline const float* pixel_under(const Geometry& g, const Pixels& input, int64_t image, int64_t y, int64_t x,
                                int64_t ky, int64_t kx) {
  const int64_t row = g.top_row(y) + ky * g.dilations[1];
  const int64_t column = x * g.strides[2] - g.pad_before[2] + kx * g.dilations[2];
  const bool inside = row >= 0 && row < g.input[1] && column >= 0 && column < g.input[2];
  return inside ? input.at((image * g.input[1] + row) * g.input[2] + column) : nullptr;
}

// What a layer that was made without its filter is given for each call.
struct ComputedWeights {
  const float* filter = nullptr;
  const float* packed = nullptr;
  const float* bias = nullptr;
};

struct Images {
  Pixels input;
  Pixels residual;  // Without data if there is none, as is the gate.
  Pixels output;
  Pixels gate = {};
  ComputedWeights computed = {};
};

// For the output from this pixel and channel on.
Store store_for(const Epilogue& epilogue, const Images& images, int64_t pixel, int64_t channel);

// Stores the sums of one pixel.
void store_sums(const float* sums, int64_t count, const Store& store);

// A layer's output is a grid of units (usually pixels) by parts (groups of channels).
struct Tile {
  int64_t first_unit, end_unit;
  int64_t first_part, end_part;
  // What the thread will read once the tile is done, where the layer cannot tell.
  Lookahead next_weights;
  Lookahead next_input;
};

struct Tiling {
  int64_t units;
  int64_t parts;
  int64_t unit_blocks = 1;
  int64_t part_blocks = 1;
  bool parts_outermost = false;  // Whether a thread keeps to some channels, rather than to some pixels.

  int64_t tasks() const { return unit_blocks * part_blocks; }
  Tile tile(int64_t task) const;
};

class Layer {
 public:
  Layer(const Geometry& geometry, Epilogue epilogue) : geometry_(geometry), epilogue_(std::move(epilogue)) {}
  virtual ~Layer() = default;

  const Geometry& geometry() const { return geometry_; }
  const Tiling& tiling() const { return tiling_; }
  std::string description(bool has_residual) const { return algorithm() + describe(epilogue_, has_residual); }

  // Of the direct algorithm.
  virtual double flops() const;
  virtual int64_t weight_bytes() const { return 0; }
  virtual Lookahead first_weights(const Tile& /*tile*/) const { return {}; }

  // Whether the algorithm is right for these values of a computed filter, and how it wants them laid out.
  virtual bool suits(std::span<const float> /*filter*/) const { return true; }
  virtual void pack(const ThreadBudget& /*threads*/, const float* /*filter*/, float* /*packed*/) const {}

  // Whether its units are the pixels of flat images, of which it reads no rows but those under their windows.
  virtual bool streams_rows() const { return false; }

  size_t scratch_bytes() const;
  virtual void compute(const Images& images, const Tile& tile, std::byte* scratch) const = 0;

 protected:
  virtual std::string algorithm() const = 0;
  virtual size_t work_bytes() const { return 0; }

  Store store_at(const Images& images, int64_t pixel, int64_t channel) const {
    return store_for(epilogue_, images, pixel, channel);
  }

  // Applies the epilogue's activation to what has been stored.
  void activate(const Store& store, int64_t pixels, int64_t channels, std::byte* scratch) const;

  Geometry geometry_;
  Epilogue epilogue_;
  Tiling tiling_ = {};
};

}  // namespace thaw::cpu
