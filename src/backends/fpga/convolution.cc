#include "backends/fpga/convolution.h"

#include <bit>
#include <cmath>

#include "backends/fpga/audit.h"

namespace thaw::fpga {
namespace {

// Boards are sent only normal numbers and zeros. They would spread a NaN or an infinity through the zeros
// that pad a small filter, and they take subnormal numbers for zeros anyway.
class Sender {
 public:
  uint32_t operator()(float number) {
    has_met_special |= !std::isfinite(number);
    if (!std::isnormal(number)) return 0;
    largest = std::max(largest, std::abs(number));
    return std::bit_cast<uint32_t>(number);
  }

  float largest = 0;
  bool has_met_special = false;
};

// The older boards add in fixed point, from 2^-31 to 2^32. Raising the filter by a power of two until the
// sums come near the top is exact, and keeps small numbers' precision there, and the audit's everywhere.
int exponent_to_raise_by(float largest_tap, float largest_pixel) {
  if (largest_tap == 0 || largest_pixel == 0) return 0;
  constexpr int kTopOfATerm = 24, kTopOfATap = 126;
  const int tap = std::ilogb(largest_tap);
  return std::max(std::min(kTopOfATerm - tap - std::ilogb(largest_pixel), kTopOfATap - tap), 0);
}

}  // namespace

std::string convolution_objection(const ir::Node& node) {
  const ir::Window& window = node.op.get<ir::Conv>().window;
  if (node.types[0].dtype != DType::F32) return "its convolution takes only float32";
  if (window.strides.size() != 2) return "its convolution has two dimensions";
  for (int axis : {0, 1}) {
    if (window.strides[axis] != 1) return "its convolution has a stride of 1";
    if ((node.inputs[1].dim(axis) - 1) * window.dilations[axis] >= kFilterSide)
      return "its filter spans at most 5x5";
  }
  return {};
}

Convolution::Axis::Axis(const ir::Window& window, int axis, int64_t input, int64_t kernel)
    : input(input),
      kernel(kernel),
      dilation(window.dilations[axis]),
      output(window.extent(axis, input, kernel).output),
      pad_before(window.extent(axis, input, kernel).pad_before),
      patch_outputs(std::clamp<int64_t>(output, 1, kOutputSide)),
      patch_pixels(patch_outputs + (kernel - 1) * dilation),
      patches(ceil_div(output, patch_outputs)),
      slots((kOutputSide - patch_outputs) / patch_pixels + 1) {}

Convolution::Convolution(const ir::Node& node, Tensor images, Tensor filter)
    : images_(std::move(images)),
      filter_(std::move(filter)),
      result_(Tensor::zeros(DType::F32, node.types[0].shape)),
      down_(node.op.get<ir::Conv>().window, 0, images_.dim(1), filter_.dim(0)),
      across_(node.op.get<ir::Conv>().window, 1, images_.dim(2), filter_.dim(1)),
      groups_(node.op.get<ir::Conv>().groups),
      pairs_(filter_.dim(2) * filter_.dim(3)),
      sheets_(ceil_div(images_.dim(0) * down_.patches * across_.patches, down_.slots * across_.slots)),
      pixels_(images_.data<float>()),
      outputs_(result_.data<float>()),
      channels_in_(images_.dim(3)),
      channels_out_(filter_.dim(3)) {}

std::vector<Convolution::Patch> Convolution::patches_on(int64_t sheet) const {
  const int64_t slots = down_.slots * across_.slots, per_image = down_.patches * across_.patches;
  std::vector<Patch> patches;
  for (int64_t slot = 0, i = sheet * slots; slot < slots && i < images_.dim(0) * per_image; ++slot, ++i) {
    const int64_t y = i % per_image / across_.patches * down_.patch_outputs;
    const int64_t x = i % across_.patches * across_.patch_outputs;
    patches.push_back({i / per_image, y, x, std::min(down_.patch_outputs, down_.output - y),
                       std::min(across_.patch_outputs, across_.output - x),
                       slot / across_.slots * down_.patch_pixels,
                       slot % across_.slots * across_.patch_pixels});
  }
  return patches;
}

float Convolution::pixel(const Patch& patch, Pair pair, int64_t y, int64_t x) const {
  y += patch.y - down_.pad_before;
  x += patch.x - across_.pad_before;
  if (y < 0 || y >= down_.input || x < 0 || x >= across_.input) return 0;
  return pixels_[((patch.image * down_.input + y) * across_.input + x) * channels_in_ + pair.in];
}

float Convolution::tap(Pair pair, int64_t i, int64_t j) const {
  const int64_t depth = filter_.dim(2);
  return filter_
      .data<float>()[((i * across_.kernel + j) * depth + pair.in % depth) * channels_out_ + pair.out];
}

float& Convolution::output(const Patch& patch, Pair pair, int64_t y, int64_t x) {
  const int64_t row = patch.image * down_.output + patch.y + y;
  return outputs_[(row * across_.output + patch.x + x) * channels_out_ + pair.out];
}

void Convolution::add_terms_that_are_not_finite(const Patch& patch, Pair pair) {
  for (int64_t t = 0; t < down_.kernel * across_.kernel; ++t) {
    const int64_t i = t / across_.kernel, j = t % across_.kernel;
    const float weight = tap(pair, i, j);
    for (int64_t y = 0; y < patch.rows; ++y) {
      for (int64_t x = 0; x < patch.columns; ++x) {
        const float value = pixel(patch, pair, y + i * down_.dilation, x + j * across_.dilation);
        if (!std::isfinite(weight) || !std::isfinite(value)) output(patch, pair, y, x) += weight * value;
      }
    }
  }
}

Job Convolution::job(int64_t index) {
  const int64_t depth = filter_.dim(2), out = index % pairs_ / depth;
  const Pair pair{out / (channels_out_ / groups_) * depth + index % depth, out};
  std::vector<Patch> patches = patches_on(index / pairs_);

  Words request(kConvolution.request_words);
  Sender taps, pixels;
  for (int64_t i = 0; i < down_.kernel; ++i) {
    for (int64_t j = 0; j < across_.kernel; ++j)
      request[i * down_.dilation * kFilterSide + j * across_.dilation] = taps(tap(pair, i, j));
  }
  for (const Patch& patch : patches) {
    for (int64_t y = 0; y < down_.patch_pixels; ++y) {
      for (int64_t x = 0; x < across_.patch_pixels; ++x)
        request[request_position(patch.sheet_y + y, patch.sheet_x + x)] = pixels(pixel(patch, pair, y, x));
    }
  }
  const int exponent = exponent_to_raise_by(taps.largest, pixels.largest);
  for (uint32_t& word : std::span(request).first(kTaps))
    word = std::bit_cast<uint32_t>(std::ldexp(std::bit_cast<float>(word), exponent));

  const auto deliver = [this, pair, patches = std::move(patches), scale = std::ldexp(1.0, -exponent),
                        has_special = taps.has_met_special || pixels.has_met_special](const Words& reply) {
    for (const Patch& patch : patches) {
      for (int64_t y = 0; y < patch.rows; ++y) {
        const uint32_t* row = &reply[reply_position(patch.sheet_y + y, patch.sheet_x)];
        for (int64_t x = 0; x < patch.columns; ++x)
          output(patch, pair, y, x) += static_cast<float>(std::bit_cast<float>(row[x]) * scale);
      }
      if (has_special) add_terms_that_are_not_finite(patch, pair);
    }
  };
  return {kConvolution, std::move(request), is_convolution, deliver};
}

}  // namespace thaw::fpga
