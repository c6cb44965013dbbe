#include "train/dataset/augmentation.h"

#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "train/random.h"

namespace thaw::train {
namespace {

constexpr int64_t kMostChannels = 4;

bool may_be_picture(const InputType& input) {
  const Shape& shape = input.shape;
  const bool has_channels = shape.size() == 3 && std::min(shape[0], shape[2]) <= kMostChannels;
  return (input.dtype == DType::U8 || is_float(input.dtype)) && (shape.size() == 2 || has_channels);
}

// Reflects at the first and the last position, which are not repeated.
int64_t mirrored(int64_t position, int64_t size) {
  return position < size ? std::abs(position) : 2 * (size - 1) - position;
}

}  // namespace

Augmenter::Augmenter(Augmentation how, const std::vector<InputType>& inputs, uint64_t seed)
    : how_(how), seed_(seed) {
  if (!how.is_wanted()) return;
  if (const int64_t count = std::ranges::count_if(inputs, may_be_picture); count != 1) {
    fail(
        "--flip and --crop change one picture in each example, but the examples have {}\n"
        "a picture is uint8 or floats, of [height,width], perhaps with up to {} channels",
        count, kMostChannels);
  }
  input_ = std::ranges::find_if(inputs, may_be_picture) - inputs.begin();
  Shape shape = inputs[input_].shape;
  if (shape.size() == 3 && shape[2] > kMostChannels) {
    planes_ = shape[0];
    shape.erase(shape.begin());
  }
  height_ = shape[0];
  width_ = shape[1];
  pixel_bytes_ =
      element_count(std::span(shape).subspan(2)) * static_cast<int64_t>(size_of(inputs[input_].dtype));
  if (how.crop >= std::min(height_, width_))
    fail("--crop {} is no less than a side of the pictures, which are {}x{}", how.crop, height_, width_);
}

void Augmenter::apply(Batches& batches, int64_t step) const {
  if (!how_.is_wanted()) return;
  Tensor& pictures = batches.inputs[input_];
  const int64_t line_bytes = width_ * pixel_bytes_;
  std::vector<std::byte> original(planes_ * height_ * line_bytes);
  std::vector<int64_t> sources(line_bytes);  // For each byte of a line, where in the original line it is.
  std::byte* out = pictures.bytes();
  for (int64_t row = 0; row < pictures.dim(0); ++row) {
    Random random(seed_, Random::Purpose::Augmentation, step * batches.size() + batches.share_start() + row);
    const auto shift = [&] { return static_cast<int64_t>(random.bits() % (2 * how_.crop + 1)) - how_.crop; };
    const int64_t down = shift(), across = shift();
    const bool flips = how_.flip && random.bits() % 2 == 1;
    for (int64_t at = 0; at < line_bytes; ++at) {
      const int64_t x = at / pixel_bytes_;
      sources[at] =
          mirrored((flips ? width_ - 1 - x : x) + across, width_) * pixel_bytes_ + at % pixel_bytes_;
    }
    std::memcpy(original.data(), out, original.size());
    for (int64_t line = 0; line < planes_ * height_; ++line) {
      const int64_t y = line % height_;
      const std::byte* in = &original[(line - y + mirrored(y + down, height_)) * line_bytes];
      for (const int64_t source : sources) *out++ = in[source];
    }
  }
}

}  // namespace thaw::train
