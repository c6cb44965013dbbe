#include "io/image.h"

// jpeglib.h needs FILE and size_t.
#include <cstdio>

#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

#include <cstring>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/stop.h"

// Both libraries report an error through a callback that must not return. Ours throw.

namespace thaw::io {
namespace {

// TensorFlow's own limit. A small file can claim to be a vast image.
constexpr int64_t kMostPixels = int64_t{1} << 29;

void check_size(int64_t height, int64_t width) {
  if (height * width >= kMostPixels)
    fail("an image of {}x{} pixels is over the limit of 2^29", width, height);
}

class JpegReader {
 public:
  JpegReader(std::string_view bytes, bool recover_truncated, bool keep_exif = false)
      : recover_truncated_(recover_truncated) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = throw_message;
    errors_.emit_message = [](j_common_ptr info, int) {
      const auto* reader = static_cast<const JpegReader*>(info->client_data);
      if (info->err->msg_code == JWRN_JPEG_EOF && !reader->recover_truncated_) throw_message(info);
    };
    info_.client_data = this;
    jpeg_create_decompress(&info_);
    cleanup_.reset(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    if (keep_exif) jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&info_, TRUE);
  }

  jpeg_decompress_struct& info() { return info_; }

 private:
  [[noreturn]] static void throw_message(j_common_ptr info) {
    char message[JMSG_LENGTH_MAX];
    info->err->format_message(info, message);
    fail("the JPEG data is invalid: {}", message);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  bool recover_truncated_;
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanup_{nullptr,
                                                                               jpeg_destroy_decompress};
};

Tensor read_window(jpeg_decompress_struct& info, const Shape& window) {
  const int64_t top = window.at(0), left = window.at(1), height = window.at(2), width = window.at(3);
  if (top < 0 || left < 0 || height <= 0 || width <= 0 || height > info.output_height - top ||
      width > info.output_width - left) {
    fail("a window of {}x{} pixels at ({}, {}) does not fit an image of {}x{}", width, height, left, top,
         info.output_width, info.output_height);
  }
  // The library widens the range of columns to start with a whole block.
  auto first = static_cast<JDIMENSION>(left);
  auto count = static_cast<JDIMENSION>(width);
  jpeg_crop_scanline(&info, &first, &count);
  if (top > 0) jpeg_skip_scanlines(&info, top);
  const int64_t channels = info.output_components;
  Tensor image(DType::U8, {height, width, channels});
  std::vector<uint8_t> buffer(count * channels);
  for (int64_t y = 0; y < height; ++y) {
    JSAMPROW row = buffer.data();
    jpeg_read_scanlines(&info, &row, 1);
    std::copy_n(row + (left - first) * channels, width * channels,
                image.data<uint8_t>() + y * width * channels);
  }
  return image;
}

// Adobe's programs store the inks inverted.
Tensor cmyk_to_rgb(const Tensor& cmyk, bool inverted) {
  Tensor rgb(DType::U8, {cmyk.dim(0), cmyk.dim(1), 3});
  const uint8_t* in = cmyk.data<uint8_t>();
  uint8_t* out = rgb.data<uint8_t>();
  const auto light = [&](uint8_t ink) { return inverted ? ink : 255 - ink; };
  for (int64_t pixel = 0; pixel < rgb.size() / 3; ++pixel, in += 4) {
    for (int channel = 0; channel < 3; ++channel) *out++ = light(in[channel]) * light(in[3]) / 255;
  }
  return rgb;
}

struct PngReader {
  explicit PngReader(std::string_view bytes) : rest(bytes) {
    png = png_create_read_struct(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_structp, const char* message) { fail("the PNG data is invalid: {}", message); },
        [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (!info) throw std::bad_alloc();
    png_set_read_fn(png, &rest, [](png_structp png, png_bytep data, size_t size) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (size > rest.size()) png_error(png, "it is truncated");
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(data), size));
    });
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  std::string_view rest;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

// Returns the number of channels that rows will have.
int request_png_layout(png_structp png, png_infop info, int channels, DType dtype) {
  const int color = png_get_color_type(png, info);
  const int depth = png_get_bit_depth(png, info);
  const bool has_transparent_colors = png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  if (channels == 0) {
    channels = color == PNG_COLOR_TYPE_PALETTE ? 3 + has_transparent_colors : png_get_channels(png, info);
  }

  if (channels % 2 == 1) {
    png_set_strip_alpha(png);
  } else if (has_transparent_colors) {
    png_set_tRNS_to_alpha(png);
  } else if (!(color & PNG_COLOR_MASK_ALPHA)) {
    png_set_add_alpha(png, (1 << depth) - 1, PNG_FILLER_AFTER);  // Below 8 bits not opaque, as in TensorFlow.
  }

  const bool is_grey = !(color & PNG_COLOR_MASK_COLOR);
  if (color == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
  if (is_grey && depth < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (!is_grey && channels < 3) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (is_grey && channels >= 3) png_set_gray_to_rgb(png);
  if (depth == 16) dtype == DType::U16 ? png_set_swap(png) : png_set_strip_16(png);
  return channels;
}

// The chunk may follow the pixels, so they must have been read.
std::string read_png_exif(const PngReader& reader) {
  try {
    png_read_end(reader.png, reader.info);
  } catch (const Error&) {
    // A picture whose pixels are whole is of use, whatever is wrong after them.
  }
  png_uint_32 size = 0;
  png_bytep data = nullptr;
  if (!png_get_eXIf_1(reader.png, reader.info, &size, &data)) return "";
  return {reinterpret_cast<const char*>(data), size};
}

Tensor widen(const Tensor& narrow) {
  Tensor wide(DType::U16, narrow.shape());
  std::ranges::transform(narrow.values<uint8_t>(), wide.data<uint16_t>(),
                         [](int value) { return value * 257; });
  return wide;
}

}  // namespace

ImageFormat image_format(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return ImageFormat::Jpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return ImageFormat::Png;
  if (bytes.starts_with("GIF8")) return ImageFormat::Gif;
  if (bytes.starts_with("BM")) return ImageFormat::Bmp;
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP")
    return ImageFormat::Webp;
  return ImageFormat::Unknown;
}

Tensor decode_jpeg(std::string_view bytes, const JpegOptions& options) {
  if (options.ratio != 1 && options.ratio != 2 && options.ratio != 4 && options.ratio != 8) {
    fail("a JPEG's ratio must be 1, 2, 4 or 8, not {}", options.ratio);
  }
  JpegReader reader(bytes, options.recover_truncated);
  jpeg_decompress_struct& info = reader.info();
  const int channels = options.channels == 0 ? std::min(info.num_components, 3) : options.channels;
  if (channels != 1 && channels != 3) fail("a JPEG decodes to 1 or 3 channels, not {}", channels);
  check_size(info.image_height, info.image_width);

  const bool is_cmyk =
      channels == 3 && (info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK);
  info.out_color_space = is_cmyk ? JCS_CMYK : channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
  info.do_fancy_upsampling = options.fancy_upscaling;
  info.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  info.scale_num = 1;
  info.scale_denom = options.ratio;
  // The library holds all of a progressive image's coefficients, and goes over them once for each scan.
  if (jpeg_has_multiple_scans(&info))
    claim_memory(static_cast<double>(sizeof(JCOEF)) * info.image_height * info.image_width *
                 info.num_components);
  jpeg_progress_mgr progress{[](j_common_ptr) { poll_stop(); }};
  info.progress = &progress;
  jpeg_start_decompress(&info);

  const Tensor image = read_window(
      info, options.window.empty() ? Shape{0, 0, info.output_height, info.output_width} : options.window);
  return is_cmyk ? cmyk_to_rgb(image, info.saw_Adobe_marker) : image;
}

Shape jpeg_shape(std::string_view bytes) {
  JpegReader reader(bytes, false);
  return {reader.info().image_height, reader.info().image_width, reader.info().num_components};
}

std::string jpeg_exif(std::string_view bytes) {
  JpegReader reader(bytes, false, true);
  for (jpeg_saved_marker_ptr marker = reader.info().marker_list; marker; marker = marker->next) {
    const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (segment.starts_with(kExifHeader)) return std::string(segment.substr(kExifHeader.size()));
  }
  return "";
}

int png_bit_depth(std::string_view bytes) {
  const PngReader reader(bytes);
  png_read_info(reader.png, reader.info);
  return png_get_bit_depth(reader.png, reader.info);
}

Tensor decode_png(std::string_view bytes, int channels, DType dtype, std::string* exif) {
  if (channels < 0 || channels > 4) fail("a PNG decodes to at most 4 channels, not {}", channels);
  if (dtype != DType::U8 && dtype != DType::U16)
    fail("a PNG decodes to uint8 or uint16, not {}", name_of(dtype));
  const PngReader reader(bytes);
  png_structp png = reader.png;
  png_read_info(png, reader.info);
  const int64_t height = png_get_image_height(png, reader.info);
  const int64_t width = png_get_image_width(png, reader.info);
  check_size(height, width);
  channels = request_png_layout(png, reader.info, channels, dtype);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  Tensor image(png_get_bit_depth(png, reader.info) == 16 ? DType::U16 : DType::U8, {height, width, channels});
  const size_t row_size = image.byte_size() / height;
  if (png_get_rowbytes(png, reader.info) != row_size)
    fail("this PNG cannot be decoded to {} channels", channels);
  for (int64_t row = 0; row < passes * height; ++row) {
    png_read_row(png, reinterpret_cast<png_bytep>(image.bytes() + row % height * row_size), nullptr);
  }
  if (exif) *exif = read_png_exif(reader);
  return image.dtype() == dtype ? image : widen(image);
}

}  // namespace thaw::io
