// Image files, the resampling that the core lacks, and colour.

#include "host/images.h"

#include "formats/image.h"
#include "import/ops/host_op.h"

namespace thaw::import {
namespace {

using namespace ir;
using formats::ImageFormat;

// TensorFlow's decoders go by the content, whichever format their name promises.
struct ImageRequest {
  formats::JpegOptions jpeg;
  int channels = 0;
  DType dtype = DType::U8;  // Or U16.
  enum class Frames { Only, First, All } frames = Frames::Only;
};

Tensor decode_still(std::string_view bytes, const ImageRequest& request) {
  switch (formats::image_format(bytes)) {
    case ImageFormat::Jpeg: return formats::decode_jpeg(bytes, request.jpeg);
    case ImageFormat::Png: return formats::decode_png(bytes, request.channels, request.dtype);
    case ImageFormat::Bmp: return formats::decode_bmp(bytes, request.channels);
    case ImageFormat::Webp: unsupported("WebP images are not supported\nconvert the image to PNG");
    default: fail("the data is not a JPEG, PNG, GIF or BMP image");
  }
}

Tensor decode(std::string_view bytes, const ImageRequest& request) {
  const bool is_gif = formats::image_format(bytes) == ImageFormat::Gif;
  if (is_gif && request.channels != 0 && request.channels != 3)
    fail("a GIF has 3 channels, not {}", request.channels);
  const Tensor image = is_gif ? formats::decode_gif(bytes) : decode_still(bytes, request);
  const Shape frame = {image.dim(-3), image.dim(-2), image.dim(-1)};
  const int64_t count = is_gif ? image.dim(0) : 1;
  if (request.frames == ImageRequest::Frames::All)
    return image.reshaped({count, frame[0], frame[1], frame[2]});
  if (count != 1 && request.frames == ImageRequest::Frames::Only)
    fail("the GIF has {} frames, where one image is expected", count);
  return {image.dtype(), frame, image.storage()};
}

// To uint16 or float32, from the full range of the decoded integers.
Tensor rescale(const Tensor& image, DType dtype) {
  if (image.dtype() == dtype) return image;
  const float factor = dtype == DType::U16 ? 256 : image.dtype() == DType::U8 ? 1.0f / 255 : 1.0f / 65535;
  Tensor scaled = convert(image, DType::F32);
  for (float& value : scaled.values<float>()) value *= factor;
  return convert(scaled, dtype);
}

int small_integer(int64_t value) {
  return static_cast<int>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

ImageRequest request_of(const OpNode& node) {
  const int64_t channels = node.op() == "DecodeGif" ? 3 : node.integer("channels", 0);
  if (channels < 0 || channels > 4) fail("an image cannot have {} channels", channels);
  return {.jpeg = {.channels = static_cast<int>(channels),
                   .ratio = small_integer(node.integer("ratio", 1)),
                   .accurate_dct = choice(node, "dct_method", {"", "INTEGER_FAST", "INTEGER_ACCURATE"}) == 2,
                   .fancy_upscaling = node.flag("fancy_upscaling", true),
                   .recover_truncated = node.flag("try_recover_truncated", false)},
          .channels = static_cast<int>(channels),
          .dtype = node.dtype("dtype", DType::U8) == DType::U8 ? DType::U8 : DType::U16};
}

bool is_gif(const Tensor& contents) {
  return formats::image_format(contents.item<std::string>()) == ImageFormat::Gif;
}

Values lower_decode(const OpNode& node) {
  ImageRequest request = request_of(node);
  // DecodeImage gives a GIF one more axis, and a rank must be known before the run.
  const bool expands = node.op() == "DecodeImage" && node.flag("expand_animations", true);
  if (node.op() == "DecodeImage") request.frames = ImageRequest::Frames::First;
  if (node.op() == "DecodeGif" || (expands && node[0].constant() && is_gif(*node[0].constant()))) {
    request.frames = ImageRequest::Frames::All;
  }
  const DType dtype = node.dtype("dtype", DType::U8);
  Result image = {dtype, {kUnknown, kUnknown, request.channels == 0 ? kUnknown : request.channels}};
  if (request.frames == ImageRequest::Frames::All) image.sizes.insert(image.sizes.begin(), kUnknown);
  return {host_value("decode_image", {node[0]}, image, [=](Arguments in) {
    if (expands && request.frames != ImageRequest::Frames::All && is_gif(in[0])) {
      unsupported(
          "this model would give a GIF an axis of frames, which is not supported\nconvert the image to PNG");
    }
    return rescale(decode(in[0].item<std::string>(), request), dtype);
  })};
}

Values lower_decode_and_crop(const OpNode& node) {
  const formats::JpegOptions whole = request_of(node).jpeg;
  const Value window = reshape(node[1], indices({4}));
  const Size channels = whole.channels == 0 ? kUnknown : whole.channels;
  const Result image = {DType::U8, {Size(take(window, 0, 2)), Size(take(window, 0, 3)), channels}};
  return {host_value("decode_jpeg_window", {node[0], window}, image, [=](Arguments in) {
    formats::JpegOptions options = whole;
    options.window = to_integers(in[1]);
    return formats::decode_jpeg(in[0].item<std::string>(), options);
  })};
}

Values lower_jpeg_shape(const OpNode& node) {
  const Value shape = host_value("jpeg_shape", {node[0]}, {DType::I64, {3}}, [](Arguments in) {
    return Tensor::vector(formats::jpeg_shape(in[0].item<std::string>()));
  });
  return {cast(shape, node.dtype("output_type", DType::I32))};
}

Values lower_encode_jpeg(const OpNode& node) {
  const Value quality = node.op() == "EncodeJpeg" ? index(node.integer("quality", 95)) : node[1];
  const formats::JpegEncoding given = {.progressive = node.flag("progressive", false),
                                       .optimize_size = node.flag("optimize_size", false),
                                       .halve_chroma = node.flag("chroma_downsampling", true),
                                       .density_per_cm = choice(node, "density_unit", {"in", "cm"}) == 1,
                                       .x_density = small_integer(node.integer("x_density", 300)),
                                       .y_density = small_integer(node.integer("y_density", 300))};
  return {host_value("encode_jpeg", {node[0], quality}, {DType::String},
                     [given, xmp = node.text("xmp_metadata", "")](Arguments in) {
                       formats::JpegEncoding options = given;
                       options.quality = small_integer(host::integer_of(in[1], "the quality"));
                       options.xmp = xmp;
                       return Tensor::scalar(formats::encode_jpeg(in[0], options));
                     })};
}

// Leading axes are a batch.
Values lower_encode_png(const OpNode& node) {
  const int level = small_integer(node.integer("compression", -1));
  return {host_value("encode_png", {node[0]}, leading_axes(DType::String, node[0], -3), [=](Arguments in) {
    const Shape& shape = in[0].shape();
    Tensor files(DType::String, {shape.begin(), shape.end() - 3});
    Tensor image(in[0].dtype(), {shape.end() - 3, shape.end()});
    for (int64_t i = 0; i < files.size(); ++i) {
      host::copy_elements(in[0], i * image.size(), image.size(), image, 0);
      files.data<std::string>()[i] = formats::encode_png(image, level);
    }
    return files;
  })};
}

// One image of the given size for each row of `rows`.
Result resampled(DType dtype, Value images, Value size, Value rows) {
  with_rank(images, 4, "the images");
  with_rank(size, 1, "the size");
  return {dtype, {{rows, 0}, Size(take(size, 0, 0)), Size(take(size, 0, 1)), {images, 3}}};
}

Values lower_resize(const OpNode& node) {
  const bool corners = node.flag("align_corners", false);
  const bool centres = node.flag("half_pixel_centers", false);
  if (corners && centres) fail("align_corners and half_pixel_centers cannot both be set");
  const auto grid = corners   ? host::PixelGrid::AlignCorners
                    : centres ? host::PixelGrid::HalfPixel
                              : host::PixelGrid::Legacy;
  const bool is_area = node.op() == "ResizeArea";
  const auto resize = is_area ? host::resize_area : host::resize_bicubic;
  const Values operands = {node[0], node[1], index(static_cast<int>(grid))};
  return {host_value(is_area ? "resize_area" : "resize_bicubic", operands,
                     resampled(DType::F32, node[0], node[1], node[0]), [=](Arguments in) {
                       return resize(in[0], in[1], static_cast<host::PixelGrid>(in[2].item<int64_t>()));
                     })};
}

Values lower_scale_and_translate(const OpNode& node) {
  using enum host::Filter;
  constexpr host::Filter kFilters[] = {Lanczos3, Lanczos1, Lanczos5,  Gaussian,
                                       Box,      Triangle, KeysCubic, MitchellCubic};
  const host::Filter filter = kFilters[choice(
      node, "kernel_type",
      {"lanczos3", "lanczos1", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"})];
  const Values operands = {node[0],
                           node[1],
                           node[2],
                           node[3],
                           index(static_cast<int>(filter)),
                           scalar(DType::Bool, node.flag("antialias", true))};
  return {host_value(
      "scale_and_translate", operands, resampled(DType::F32, node[0], node[1], node[0]), [](Arguments in) {
        const auto chosen = static_cast<host::Filter>(in[4].item<int64_t>());
        return host::scale_and_translate(in[0], in[1], in[2], in[3], chosen, in[5].item<bool>());
      })};
}

Values lower_crop_and_resize(const OpNode& node) {
  const Value is_nearest = scalar(DType::Bool, choice(node, "method", {"bilinear", "nearest"}));
  const Value outside = scalar(DType::F32, node.real("extrapolation_value", 0));
  const Result crops = resampled(DType::F32, node[0], node[3], with_rank(node[2], 1, "the box indices"));
  const Values operands = {node[0], node[1], node[2], node[3], is_nearest, outside};
  return {host_value("crop_and_resize", operands, crops, [](Arguments in) {
    const auto method = in[4].item<bool>() ? host::Interpolation::Nearest : host::Interpolation::Bilinear;
    return host::crop_and_resize(in[0], in[1], in[2], in[3], method, in[5].item<float>());
  })};
}

// The oldest form keeps the images' size, and only the newest has a fill value.
Values lower_projective_transform(const OpNode& node) {
  const Value images = with_rank(node[0], 4, "the images");
  const Value size = node.input_count() > 2 ? node[2] : shape_of(images, 1, 3);
  const Value fill = node.input_count() > 3 ? node[3] : scalar(DType::F32, 0);
  const auto interpolation =
      static_cast<host::Interpolation>(choice(node, "interpolation", {"NEAREST", "BILINEAR"}));
  const auto border =
      static_cast<host::Border>(choice(node, "fill_mode", {"CONSTANT", "REFLECT", "WRAP", "NEAREST"}));
  return {host_value("project", {images, node[1], size, fill},
                     resampled(images.dtype(), images, size, images), [=](Arguments in) {
                       return host::project(in[0], in[1], in[2], interpolation, border, in[3].item<float>());
                     })};
}

Value clamp_unit(Value x) { return minimum(maximum(x, 0.0), 1); }

// The channels of an image with three, each keeping its axis.
Values channels_of(Value images) {
  const Value x = widen(with_rank_at_least(images, 1, "the images"));
  check(equal(size_of(x, -1), 3), "the images must have 3 channels", {shape_of(x)});
  return {slice_axis(x, -1, index(0), index(1)), slice_axis(x, -1, index(1), index(1)),
          slice_axis(x, -1, index(2), index(1))};
}

struct Colour {
  explicit Colour(Value images) {
    const Values rgb = channels_of(images);
    const Value r = rgb[0], g = rgb[1], b = rgb[2];
    value = maximum(maximum(r, g), b);
    chroma = value - minimum(minimum(r, g), b);
    saturation = where(value > 0.0, chroma / value, 0.0);
    const Value sixths = where(equal(r, value), (g - b) / chroma,
                               where(equal(g, value), (b - r) / chroma + 2, (r - g) / chroma + 4));
    hue = where(chroma > 0.0, where(sixths < 0.0, sixths / 6 + 1, sixths / 6), 0.0);
  }

  Value hue;  // In turns.
  Value saturation;
  Value value;   // The largest channel.
  Value chroma;  // The largest less the smallest.
};

Value to_rgb(Value hue, Value value, Value chroma, DType dtype) {
  const Value sixths = hue * 6;
  const Value pure = concat({abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)}, -1);
  return cast(value - chroma * (1 - clamp_unit(pure)), dtype);
}

Values lower_rgb_to_hsv(const OpNode& node) {
  const Colour colour(node[0]);
  return {cast(concat({colour.hue, colour.saturation, colour.value}, -1), node[0].dtype())};
}

Values lower_hsv_to_rgb(const OpNode& node) {
  const Values hsv = channels_of(node[0]);
  return {to_rgb(hsv[0], hsv[2], hsv[1] * hsv[2], node[0].dtype())};
}

Value amount_for(Value x, Value amount) { return cast(with_rank(amount, 0, "the adjustment"), x.dtype()); }

Values lower_adjust_hue(const OpNode& node) {
  const Colour colour(with_rank_at_least(node[0], 3, "the images"));
  const Value hue = colour.hue + amount_for(colour.hue, node[1]);
  return {to_rgb(hue - floor(hue), colour.value, colour.chroma, node[0].dtype())};
}

Values lower_adjust_saturation(const OpNode& node) {
  const Colour colour(with_rank_at_least(node[0], 3, "the images"));
  const Value saturation = clamp_unit(colour.saturation * amount_for(colour.saturation, node[1]));
  return {to_rgb(colour.hue, colour.value, saturation * colour.value, node[0].dtype())};
}

// About the mean of each channel of each image.
Value with_contrast(Value images, Value factor) {
  const Value mean = reduce(ReduceFn::Mean, with_rank_at_least(images, 3, "the images"), {-3, -2}, true);
  return (images - mean) * amount_for(images, factor) + mean;
}

Values lower_adjust_contrast(const OpNode& node) {
  if (node.op() == "AdjustContrastv2") return {cast(with_contrast(widen(node[0]), node[1]), node[0].dtype())};
  return {maximum(minimum(with_contrast(cast(node[0], DType::F32), node[1]), node[3]), node[2])};
}

constexpr OpEntry kOps[] = {
    {"DecodeImage DecodeJpeg DecodePng DecodeGif DecodeBmp", lower_decode},
    {"DecodeAndCropJpeg", lower_decode_and_crop},
    {"ExtractJpegShape", lower_jpeg_shape},
    {"EncodeJpeg EncodeJpegVariableQuality", lower_encode_jpeg},
    {"EncodePng", lower_encode_png},
    {"ResizeBicubic ResizeArea", lower_resize},
    {"ScaleAndTranslate", lower_scale_and_translate},
    {"CropAndResize", lower_crop_and_resize},
    {"ImageProjectiveTransform ImageProjectiveTransformV2 ImageProjectiveTransformV3 "
     "Addons>ImageProjectiveTransform Addons>ImageProjectiveTransformV2",
     lower_projective_transform},
    {"RGBToHSV", lower_rgb_to_hsv},
    {"HSVToRGB", lower_hsv_to_rgb},
    {"AdjustHue", lower_adjust_hue},
    {"AdjustSaturation", lower_adjust_saturation},
    {"AdjustContrast AdjustContrastv2", lower_adjust_contrast},
};

}  // namespace

OpTable image_ops() { return kOps; }

}  // namespace thaw::import
