// Resizing, colours, and the preprocessing of Keras's applications.

#include <algorithm>
#include <cctype>

#include "frontends/keras/functions/function.h"
#include "ir/quantization.h"

namespace thaw::keras {
namespace {

using namespace ir;
using A = const Arguments&;

Value colours(double red, double green, double blue, DType dtype) {
  return cast(constant(Tensor::vector<double>({red, green, blue})), dtype);
}

Value batch_of_images(Value x) { return tf::with_rank(x, 4, "the images"); }

Object resize_in_tensorflow(A a) {
  if (!a.context.writer.at_least(2, 3) || a.context.writer.is_multi_backend)
    unsupported("tf.image.resize changed with TensorFlow 2, and the file does not say which one it means");
  if (a.flag(3)) unsupported("preserve_aspect_ratio is not supported");
  // The method may be a member of tf.image.ResizeMethod.
  const Symbol* member = a[2].get_if<Symbol>();
  std::string method =
      member ? member->name.substr(member->name.rfind('.') + 1) : a[2].otherwise("bilinear").text();
  std::ranges::transform(method, method.begin(), [](unsigned char c) { return std::tolower(c); });
  return resize_images(a.context, a.tensor(0), to_shape(a[1]),
                       method == "nearest_neighbor" ? "nearest" : method, a.flag(4));
}

Object resize_in_tensorflow_1(A a) {
  const bool is_any = a.name.ends_with("resize_images") || a.name.ends_with("resize");
  if (is_any && a.integer(2, 0) != 0 && a[2].integer() != 1)
    unsupported("only two methods of {} are supported", a.name);
  const bool is_nearest = is_any ? a.integer(2, 0) == 1 : a.name.ends_with("neighbor");
  return a.apply(is_nearest ? "ResizeNearestNeighbor" : "ResizeBilinear", {a.tensor(0), to_shape(a[1])},
                 {{"align_corners", attribute::flag(a.flag(is_any ? 3 : 2))},
                  {"half_pixel_centers", attribute::flag(!is_any && a.flag(4))}});
}

Object resize_in_keras(A a) {
  if (a.flag(5)) unsupported("pad_to_aspect_ratio is not supported");
  const bool is_first = a[8].equals("channels_first");
  Value x = batch_of_images(is_first ? move_axis(a.tensor(0), 1, -1) : a.tensor(0));
  if (a.flag(4)) x = crop_to_proportions(x, a[1].integers());
  const Value resized =
      resize_images(a.context, x, to_shape(a[1]), a[2].otherwise("bilinear").text(), a.flag(3));
  x = cast_resized(a.context.writer, resized, x.dtype());
  return is_first ? move_axis(x, -1, 1) : x;
}

Object to_grey(A a) {
  const Value x = a.tensor(0);
  if (!is_float(x.dtype()) || a[1].equals("channels_first"))
    unsupported("{} is supported for floats, with the channels last", a.name);
  return reduce(ReduceFn::Sum, x * colours(0.2989, 0.5870, 0.1140, x.dtype()), {-1}, true);
}

Value for_imagenet(A a, std::string_view mode) {
  const Value x = a.real_tensor(0);
  if (mode == "tf") return x / 127.5 - 1;
  if (a[1].equals("channels_first")) unsupported("{} is supported with the channels last", a.name);
  if (mode == "caffe") return reverse(x, -1) - colours(103.939, 116.779, 123.68, x.dtype());
  if (mode != "torch") fail("{} is no mode of preprocess_input", quote(mode));
  return (x / 255 - colours(0.485, 0.456, 0.406, x.dtype())) / colours(0.229, 0.224, 0.225, x.dtype());
}

constexpr Function kImageFunctions[] = {
    {"tf.resize", "images size method preserve_aspect_ratio antialias", resize_in_tensorflow},
    {"tf.resize_images v1.resize_images v1.resize", "images size method align_corners",
     resize_in_tensorflow_1},
    {"tf.resize_bilinear v1.resize_bilinear tf.resize_nearest_neighbor v1.resize_nearest_neighbor",
     "images size align_corners name half_pixel_centers", resize_in_tensorflow_1},
    {"ops.resize",
     "images size interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value "
     "data_format",
     resize_in_keras},
    {"*.rgb_to_grayscale", "images data_format", to_grey},
    {"tf.grayscale_to_rgb", "images", [](A a) -> Object { return concat(Values(3, a.tensor(0)), -1); }},
    {"imagenet_utils.preprocess_input", "x data_format mode",
     [](A a) -> Object { return for_imagenet(a, a[2].otherwise("caffe").text()); }},
    {"inception_resnet_v2.preprocess_input inception_v3.preprocess_input mobilenet.preprocess_input "
     "mobilenet_v2.preprocess_input nasnet.preprocess_input resnet_v2.preprocess_input "
     "xception.preprocess_input",
     "x data_format", [](A a) -> Object { return for_imagenet(a, "tf"); }},
    {"resnet.preprocess_input resnet50.preprocess_input vgg16.preprocess_input vgg19.preprocess_input",
     "x data_format", [](A a) -> Object { return for_imagenet(a, "caffe"); }},
    {"densenet.preprocess_input", "x data_format", [](A a) -> Object { return for_imagenet(a, "torch"); }},
    {"convnext.preprocess_input efficientnet.preprocess_input efficientnet_v2.preprocess_input "
     "mobilenet_v3.preprocess_input",
     "x data_format", [](A a) { return a[0]; }},
};

}  // namespace

Value resize_images(Context& context, Value images, Value size, std::string_view method, bool antialias) {
  const Values operands{batch_of_images(images), tf::with_rank(size, 1, "the size")};
  const tf::Attributes centred{{"half_pixel_centers", attribute::flag(true)}};
  if (method == "nearest") return context.ops.apply("ResizeNearestNeighbor", operands, centred);
  if (method == "area") return context.ops.apply("ResizeArea", operands);
  if (method == "bilinear" && !antialias) return context.ops.apply("ResizeBilinear", operands, centred);
  if (method == "bicubic" && !antialias) return context.ops.apply("ResizeBicubic", operands, centred);
  const std::string kernel(method == "bilinear" ? "triangle" : method == "bicubic" ? "keyscubic" : method);
  const Value scale = cast(size, DType::F32) / cast(shape_of(images, 1, 3), DType::F32);
  return context.ops.apply(
      "ScaleAndTranslate", {images, cast(size, DType::I32), scale, zeros_like(scale)},
      {{"kernel_type", attribute::text(kernel)}, {"antialias", attribute::flag(antialias)}});
}

Value cast_resized(const Writer& writer, Value resized, DType dtype) {
  if (!is_integer(dtype) || resized.dtype() == dtype || !writer.at_least(3, 6)) return cast(resized, dtype);
  const Value rounded = unary(UnaryFn::Round, resized);
  return cast(size_of(dtype) < 4 ? clamp(rounded, range_of(dtype)) : rounded, dtype);
}

Value crop_to_proportions(Value images, const Shape& size) {
  if (size.size() != 2 || std::min(size[0], size[1]) < 1)
    fail("{} is not the size of an image", to_string(size));
  Value part = batch_of_images(images);
  for (const int axis : {1, 2}) {
    const Value whole = size_of(images, axis);
    const Value ideal = size_of(images, 3 - axis) * index(size[axis - 1]) / index(size[2 - axis]);
    const Value length = maximum(minimum(whole, ideal), 1);
    part = slice_axis(part, axis, (whole - length) / 2, length);
  }
  return part;
}

std::span<const Function> image_functions() { return kImageFunctions; }

}  // namespace thaw::keras
