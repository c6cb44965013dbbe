#include "train/pixels.h"

#include <algorithm>

#include "base/error.h"

namespace thaw::train {
namespace {

constexpr std::pair<std::string_view, PixelScale> kPixelRanges[] = {
    {"0..1", {255, 0}}, {"0..255", {1, 0}}, {"-1..1", {127.5, -1}}};

}  // namespace

PixelScale scale_for(std::string_view range) {
  for (const auto& [name, scale] : kPixelRanges) {
    if (name == range) return scale;
  }
  fail("--pixels takes 0..1, 0..255 or -1..1, not {}", quote(range));
}

std::string pixel_range_of(const Dataset& data) {
  if (data.train.inputs.dtype() != DType::U8) return "";
  for (const auto& [name, scale] : kPixelRanges) {
    if (scale.divisor == data.pixels.divisor && scale.offset == data.pixels.offset) return std::string(name);
  }
  return "";
}

void expect_scalable(const Dataset& data, std::string_view range) {
  if (data.train.inputs.dtype() == DType::U8) return;
  const PixelScale scale = scale_for(range);
  const double white = UINT8_MAX / scale.divisor + scale.offset;
  const auto [least, most] = std::ranges::minmax(data.train.inputs.values<float>());
  // Resizing may overshoot white a little.
  const bool is_too_bright = most > 2 * white, is_too_dark = white == UINT8_MAX && most <= 1;
  if (is_too_bright || is_too_dark || (scale.offset < 0 && least >= 0)) {
    fail(
        "only uint8 is scaled to pixels {}, and the examples are of another type, from {} to {}\n"
        "save them as uint8, or scale them first",
        range, least, most);
  }
}

}  // namespace thaw::train
