#include "io/image_input.h"

#include <array>

#include "base/convert.h"
#include "base/error.h"
#include "io/image.h"
#include "io/rows.h"

namespace thaw::io {
namespace {

// value = (pixel / divisor - mean) / deviation, with the channels in the order that the model takes.
struct PixelScale {
  std::string_view name;
  float divisor;
  std::array<float, 4> mean = {0, 0, 0, 0};
  std::array<float, 4> deviation = {1, 1, 1, 1};
  bool needs_rgb = false;
  bool blue_first = false;
};

// The last three are the modes "tf", "torch" and "caffe" of Keras's preprocess_input.
constexpr PixelScale kScales[] = {
    {"0..1", 255},
    {"0..255", 1},
    {"-1..1", 127.5, {1, 1, 1, 1}},
    {"imagenet", 255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}, true},
    {"caffe", 1, {103.939, 116.779, 123.68}, {1, 1, 1}, true, true},
};

// The whole range of int8, which is what a quantised model gives to its pixels.
constexpr PixelScale kSignedBytes = {"-128..127", 1, {128, 128, 128, 128}};

const PixelScale& scale_named(std::string_view name, const std::string& path) {
  const auto* scale = std::ranges::find(kScales, name, &PixelScale::name);
  if (scale != std::end(kScales)) return *scale;
  fail("{}\ngive the one that it was trained on: --pixels 0..1, 0..255, -1..1, imagenet or caffe",
       name.empty() ? fmt::format("{} is an image, and the model's range of pixels is not known", quote(path))
                    : fmt::format("{} is not a pixel range that a model may have", quote(name)));
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == 4; }

// A letter for each axis: batch, height, width, channels, or all the pixels in a row.
std::string_view layout_of(const Shape& shape) {
  const auto may_be_channels = [&](size_t axis) {
    return shape[axis] == kUnknown || is_channel_count(shape[axis]);
  };
  switch (shape.size()) {
    case 1: return "P";
    case 2: return shape[0] == 1 || (shape[0] == kUnknown && shape[1] != kUnknown) ? "NP" : "HW";
    case 3:
      if (may_be_channels(2) && (shape[0] != 3 || shape[2] != kUnknown)) return "HWC";
      return shape[0] == 3 ? "CHW" : "NHW";
    case 4:
      if (is_channel_count(shape[3])) return "NHWC";
      if (is_channel_count(shape[1])) return "NCHW";
      return shape[3] == kUnknown ? "NHWC" : "";
    default: return "";
  }
}

Tensor scaled(const Tensor& image, const PixelScale& scale, bool channels_first, int64_t batch) {
  const int64_t pixels = image.dim(0) * image.dim(1), channels = image.dim(2);
  if (scale.needs_rgb && channels != 3) fail("--pixels {} is for inputs with 3 channels", scale.name);
  Tensor result(DType::F32, {1, image.size()});
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::array<float, 256> values;
    for (int level = 0; level < 256; ++level)
      values[level] =
          (static_cast<float>(level) / scale.divisor - scale.mean[channel]) / scale.deviation[channel];
    const uint8_t* in = image.data<uint8_t>() + (scale.blue_first ? 2 - channel : channel);
    float* out = result.data<float>() + channel * (channels_first ? pixels : 1);
    const int64_t step = channels_first ? 1 : channels;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) out[pixel * step] = values[in[pixel * channels]];
  }
  return repeat_rows(result, batch);
}

bool is_blank(const Tensor& image) {
  const auto values = image.values<uint8_t>();
  return std::equal(values.begin() + image.dim(2), values.end(), values.begin());
}

}  // namespace

void expect_pixel_range(std::string_view range, const std::string& path) { scale_named(range, path); }

bool has_batch_of_images(const Shape& shape) { return layout_of(shape).starts_with('N'); }

Tensor image_as_input(std::string_view bytes, const std::string& path, const ExpectedValue& expected,
                      const ValueOptions& options) {
  const DType dtype = expected.dtype.value_or(DType::F32);
  Shape shape = expected.shape.value_or(Shape(4, kUnknown));
  const std::string_view layout = layout_of(shape);
  if (layout.empty() || element_count(shape) == 0) {
    fail("{} is an image, but the shape {} is not an image's\ngive a .npy file", quote(path),
         to_string(shape));
  }
  const auto has = [&](char axis) { return layout.find(axis) != std::string_view::npos; };
  const auto size_or = [&](char axis, int64_t otherwise) {
    return has(axis) && shape[layout.find(axis)] != kUnknown ? shape[layout.find(axis)] : otherwise;
  };

  if (is_integer(dtype) && size_of(dtype) > 1 && image_format(bytes) == ImageFormat::Png &&
      png_bit_depth(bytes) > 8) {
    fail("{} has 16 bits a channel, and {} may take them all or only 8\ngive a .npy file, or an 8-bit PNG",
         quote(path), name_of(dtype));
  }

  Tensor image = decode_picture(bytes, static_cast<int>(size_or('C', has('C') || has('P') ? 0 : 1)));
  const int64_t height = image.dim(0), width = image.dim(1);
  if (const int64_t values = size_or('P', image.size()); values != image.size()) {
    // A flat input does not say what height and width it stands for, so the image is never resized to it.
    if (values != height * width && values != 3 * height * width) {
      fail(
          "{} has {}x{} pixels, but the input takes a row of {} values\nresize the image to what the model "
          "expects",
          quote(path), width, height, values);
    }
    image = decode_picture(bytes, static_cast<int>(values / (height * width)));
  }
  // A drawing on a clear background is often of one colour throughout.
  if (is_blank(image) && image_format(bytes) == ImageFormat::Png && is_blank(decode_png(bytes, 3)) &&
      !is_blank(decode_png(bytes, 4))) {
    fail(
        "{} is drawn in transparency alone, but the input has no alpha channel\n"
        "save it on the background that the model expects",
        quote(path));
  }
  image = resize_lanczos(image, size_or('H', height), size_or('W', width));

  const int64_t batch = size_or('N', 1);
  const Shape sizes = {batch, image.dim(0), image.dim(1), image.dim(2), image.size()};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = sizes[std::string_view("NHWCP").find(layout[axis])];

  const bool resized = image.dim(0) != height || image.dim(1) != width;
  const std::string reading =
      fmt::format("{} ({}x{}) {} {}{}", quote(path), width, height, resized ? "is resized to" : "is read as",
                  name_of(dtype), to_string(shape));
  const UnscaledImage in_range = [=, notes = options.notes](std::string_view range) {
    const PixelScale& scale = dtype == DType::I8 ? kSignedBytes : scale_named(range, path);
    if (notes) notes->push_back(fmt::format("{}, pixels {}", reading, scale.name));
    if (dtype == DType::U8 && !layout.ends_with("CHW") && batch == 1) return image.reshaped(shape);
    return convert_losslessly(scaled(image, scale, layout.ends_with("CHW"), batch).reshaped(shape), dtype);
  };
  if (!is_float(dtype)) return in_range("0..255");
  if (!options.unscaled) return in_range(options.pixels);
  *options.unscaled = in_range;
  return Tensor::zeros(dtype, shape);
}

}  // namespace thaw::io
