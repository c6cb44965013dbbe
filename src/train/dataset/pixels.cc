#include "train/dataset/pixels.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "ir/build.h"

namespace thaw::train {
namespace {

constexpr std::pair<std::string_view, PixelScale> kPixelRanges[] = {
    {"0..1", {255, 0}}, {"0..255", {1, 0}}, {"-1..1", {127.5, -1}}};

}  // namespace

bool scales_each_channel(std::string_view range) { return range == "imagenet" || range == "caffe"; }

PixelScale scale_for(std::string_view range) {
  for (const auto& [name, scale] : kPixelRanges) {
    if (name == range) return scale;
  }
  fail("--pixels takes 0..1, 0..255 or -1..1, and for a folder of pictures also imagenet or caffe, not {}",
       quote(range));
}

std::string range_of(PixelScale scale) {
  for (const auto& [name, known] : kPixelRanges) {
    if (known.divisor == scale.divisor && known.offset == scale.offset) return std::string(name);
  }
  return "";
}

void expect_scalable(const Dataset& data, std::string_view range) {
  if (data.has_pixels() || scales_each_channel(range)) return;
  if (data.inputs.size() > 1 || data.inputs[0].dtype == DType::String)
    fail("only uint8 is scaled to pixels {}, and no input is a picture of that type", range);
  float least = INFINITY, most = -INFINITY;
  data.train.inputs[0].for_each_block([&](int64_t, const Tensor& rows) {
    const Tensor floats = convert(rows, DType::F32);
    const auto [low, high] = std::ranges::minmax(floats.values<float>());
    least = std::min(least, low);
    most = std::max(most, high);
  });
  const PixelScale scale = scale_for(range);
  const double white = UINT8_MAX / scale.divisor + scale.offset;
  // Resizing may overshoot white a little.
  const bool is_too_bright = most > 2 * white, is_too_dark = white == UINT8_MAX && most <= 1;
  if (is_too_bright || is_too_dark || (scale.offset < 0 && least >= 0)) {
    fail(
        "only uint8 is scaled to pixels {}, and the examples are of another type, from {} to {}\n"
        "save them as uint8, or scale them first",
        range, least, most);
  }
}

ir::Values scaled_inputs(std::span<const ir::Value> inputs, const Dataset& data) {
  const ir::OriginScope origin(std::make_shared<ir::Origin>(ir::Origin{"input", "scale"}));
  ir::Values scaled(inputs.begin(), inputs.begin() + std::ssize(data.inputs));
  for (size_t i = 0; i < scaled.size(); ++i) {
    if (!data.inputs[i].is_pixels) continue;
    scaled[i] = ir::cast(scaled[i], DType::F32) / data.pixels.divisor;
    if (data.pixels.offset != 0) scaled[i] = scaled[i] + data.pixels.offset;
  }
  return scaled;
}

}  // namespace thaw::train
