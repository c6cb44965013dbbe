// Changes to images: the resampling that the core lacks, and colour.

#include "host_ops/images.h"

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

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
  const auto grid = corners   ? host_ops::PixelGrid::AlignCorners
                    : centres ? host_ops::PixelGrid::HalfPixel
                              : host_ops::PixelGrid::Legacy;
  const bool is_area = node.op() == "ResizeArea";
  const auto resize = is_area ? host_ops::resize_area : host_ops::resize_bicubic;
  const Values operands = {node[0], node[1], index(static_cast<int>(grid))};
  return {host_value(is_area ? HostFn::ResizeArea : HostFn::ResizeBicubic, operands,
                     resampled(DType::F32, node[0], node[1], node[0]), [=](Arguments in) {
                       return resize(in[0], in[1], static_cast<host_ops::PixelGrid>(in[2].item<int64_t>()));
                     })};
}

Values lower_scale_and_translate(const OpNode& node) {
  using enum host_ops::Filter;
  constexpr host_ops::Filter kFilters[] = {Lanczos3, Lanczos1, Lanczos5,  Gaussian,
                                           Box,      Triangle, KeysCubic, MitchellCubic};
  const host_ops::Filter filter = kFilters[choice(
      node, "kernel_type",
      {"lanczos3", "lanczos1", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"})];
  const Values operands = {node[0],
                           node[1],
                           node[2],
                           node[3],
                           index(static_cast<int>(filter)),
                           scalar(DType::Bool, node.flag("antialias", true))};
  return {host_value(HostFn::ScaleAndTranslate, operands, resampled(DType::F32, node[0], node[1], node[0]),
                     [](Arguments in) {
                       const auto chosen = static_cast<host_ops::Filter>(in[4].item<int64_t>());
                       return host_ops::scale_and_translate(in[0], in[1], in[2], in[3], chosen,
                                                            in[5].item<bool>());
                     })};
}

Values lower_crop_and_resize(const OpNode& node) {
  const Value is_nearest = scalar(DType::Bool, choice(node, "method", {"bilinear", "nearest"}));
  const Value outside = scalar(DType::F32, node.real("extrapolation_value", 0));
  const Result crops = resampled(DType::F32, node[0], node[3], with_rank(node[2], 1, "the box indices"));
  const Values operands = {node[0], node[1], node[2], node[3], is_nearest, outside};
  return {host_value(HostFn::CropAndResize, operands, crops, [](Arguments in) {
    const auto method =
        in[4].item<bool>() ? host_ops::Interpolation::Nearest : host_ops::Interpolation::Bilinear;
    return host_ops::crop_and_resize(in[0], in[1], in[2], in[3], method, in[5].item<float>());
  })};
}

// The oldest form keeps the images' size, and only the newest has a fill value.
Values lower_projective_transform(const OpNode& node) {
  const Value images = with_rank(node[0], 4, "the images");
  const Value size = node.input_count() > 2 ? node[2] : shape_of(images, 1, 3);
  const Value fill = node.input_count() > 3 ? node[3] : scalar(DType::F32, 0);
  const auto interpolation =
      static_cast<host_ops::Interpolation>(choice(node, "interpolation", {"NEAREST", "BILINEAR"}));
  const auto border =
      static_cast<host_ops::Border>(choice(node, "fill_mode", {"CONSTANT", "REFLECT", "WRAP", "NEAREST"}));
  return {host_value("project", {images, node[1], size, fill},
                     resampled(images.dtype(), images, size, images), [=](Arguments in) {
                       return host_ops::project(in[0], in[1], in[2], interpolation, border,
                                                in[3].item<float>());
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
    // Dividing by zero would make the gradient NaN, even where the quotient is not chosen.
    saturation = where(value > 0.0, chroma / where(value > 0.0, value, 1), 0.0);
    const Value span = where(chroma > 0.0, chroma, 1);
    const Value sixths = where(equal(r, value), (g - b) / span,
                               where(equal(g, value), (b - r) / span + 2, (r - g) / span + 4));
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

}  // namespace thaw::tf
