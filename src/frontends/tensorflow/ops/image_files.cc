// Decoding and encoding images.

#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/host_op.h"
#include "io/image.h"

namespace thaw::tf {
namespace {

using namespace ir;
using io::ImageFormat;

// TensorFlow's decoders go by the content, whichever format their name promises.
struct ImageRequest {
  io::JpegOptions jpeg;
  int channels = 0;
  DType dtype = DType::U8;  // Or U16.
  enum class Frames { Only, First, All } frames = Frames::Only;
};

Tensor decode_still(std::string_view bytes, const ImageRequest& request) {
  switch (io::image_format(bytes)) {
    case ImageFormat::Jpeg: return io::decode_jpeg(bytes, request.jpeg);
    case ImageFormat::Png: return io::decode_png(bytes, request.channels, request.dtype);
    case ImageFormat::Bmp: return io::decode_bmp(bytes, request.channels);
    default: fail("the data is not a JPEG, PNG, GIF, BMP or WebP image");
  }
}

bool has_frames(std::string_view bytes) {
  return io::image_format(bytes) == ImageFormat::Gif || io::image_format(bytes) == ImageFormat::Webp;
}

Tensor decode_frames(std::string_view bytes, const ImageRequest& request) {
  Tensor frames = io::image_format(bytes) == ImageFormat::Gif
                      ? io::decode_gif(bytes)
                      : io::decode_webp(bytes, request.frames == ImageRequest::Frames::First);
  if (request.channels != 0 && request.channels != frames.dim(3))
    fail("this GIF or WebP image has {} channels, not {}", frames.dim(3), request.channels);
  return frames;
}

Tensor decode(std::string_view bytes, const ImageRequest& request) {
  const Tensor image = has_frames(bytes) ? decode_frames(bytes, request) : decode_still(bytes, request);
  const Shape frame = {image.dim(-3), image.dim(-2), image.dim(-1)};
  const int64_t count = image.rank() == 4 ? image.dim(0) : 1;
  if (request.frames == ImageRequest::Frames::All)
    return image.reshaped({count, frame[0], frame[1], frame[2]});
  if (count != 1 && request.frames == ImageRequest::Frames::Only)
    fail("the animation has {} frames, where one image is expected", count);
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

Values lower_decode(const OpNode& node) {
  ImageRequest request = request_of(node);
  // DecodeImage gives a GIF or a WebP one more axis, and a rank must be known before the run.
  const bool expands = node.op() == "DecodeImage" && node.flag("expand_animations", true);
  if (node.op() == "DecodeImage") request.frames = ImageRequest::Frames::First;
  const Tensor* known = node[0].constant();
  if (node.op() == "DecodeGif" || node.op() == "DecodeWebP" ||
      (expands && known && has_frames(known->item<std::string>()))) {
    request.frames = ImageRequest::Frames::All;
  }
  if (expands && !known && node.scope().context.can_unroll())
    needs_static("the image's format must be known");
  const DType dtype = node.dtype("dtype", DType::U8);
  Result image = {dtype, {kUnknown, kUnknown, request.channels == 0 ? kUnknown : request.channels}};
  if (request.frames == ImageRequest::Frames::All) image.sizes.insert(image.sizes.begin(), kUnknown);
  return {host_value("decode_image", {node[0]}, image, [=](Arguments in) {
    if (expands && request.frames != ImageRequest::Frames::All && has_frames(in[0].item<std::string>())) {
      needs_static(
          "this model would give the image an axis of frames, which is not supported here\nconvert it to "
          "PNG");
    }
    return rescale(decode(in[0].item<std::string>(), request), dtype);
  })};
}

Values lower_decode_and_crop(const OpNode& node) {
  const io::JpegOptions whole = request_of(node).jpeg;
  const Value window = reshape(node[1], indices({4}));
  const Size channels = whole.channels == 0 ? kUnknown : whole.channels;
  const Result image = {DType::U8, {Size(take(window, 0, 2)), Size(take(window, 0, 3)), channels}};
  return {host_value("decode_jpeg_window", {node[0], window}, image, [=](Arguments in) {
    io::JpegOptions options = whole;
    options.window = to_integers(in[1]);
    return io::decode_jpeg(in[0].item<std::string>(), options);
  })};
}

Values lower_jpeg_shape(const OpNode& node) {
  const Value shape = host_value("jpeg_shape", {node[0]}, {DType::I64, {3}}, [](Arguments in) {
    return Tensor::vector(io::jpeg_shape(in[0].item<std::string>()));
  });
  return {cast(shape, node.dtype("output_type", DType::I32))};
}

Values lower_encode_jpeg(const OpNode& node) {
  const Value quality = node.op() == "EncodeJpeg" ? index(node.integer("quality", 95)) : node[1];
  const io::JpegEncoding given = {.progressive = node.flag("progressive", false),
                                  .optimize_size = node.flag("optimize_size", false),
                                  .halve_chroma = node.flag("chroma_downsampling", true),
                                  .density_per_cm = choice(node, "density_unit", {"in", "cm"}) == 1,
                                  .x_density = small_integer(node.integer("x_density", 300)),
                                  .y_density = small_integer(node.integer("y_density", 300))};
  return {host_value("encode_jpeg", {node[0], quality}, {DType::String},
                     [given, xmp = node.text("xmp_metadata", "")](Arguments in) {
                       io::JpegEncoding options = given;
                       options.quality = small_integer(host_ops::integer_of(in[1], "the quality"));
                       options.xmp = xmp;
                       return Tensor::scalar(io::encode_jpeg(in[0], options));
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
      host_ops::copy_elements(in[0], i * image.size(), image.size(), image, 0);
      files.data<std::string>()[i] = io::encode_png(image, level);
    }
    return files;
  })};
}

constexpr OpEntry kOps[] = {
    {"DecodeImage DecodeJpeg DecodePng DecodeGif DecodeBmp DecodeWebP", lower_decode},
    {"DecodeAndCropJpeg", lower_decode_and_crop},
    {"ExtractJpegShape", lower_jpeg_shape},
    {"EncodeJpeg EncodeJpegVariableQuality", lower_encode_jpeg},
    {"EncodePng", lower_encode_png},
};

}  // namespace

OpTable image_file_ops() { return kOps; }

}  // namespace thaw::tf
