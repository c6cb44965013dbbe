#include "io/image.h"

// jpeglib.h needs FILE and size_t.
#include <cstdio>

#include <jpeglib.h>
#include <png.h>

#include "base/error.h"
#include "base/shape.h"

// Both libraries report an error through a callback that must not return. Ours throw.

namespace thaw::io {
namespace {

void expect_image(const Tensor& image, bool fits, std::string_view format) {
  if (!fits || image.size() == 0 || image.dim(0) > INT32_MAX || image.dim(1) > INT32_MAX) {
    fail("{} cannot hold a {} image of shape {}", format, name_of(image.dtype()), to_string(image.shape()));
  }
}

struct JpegWriter : jpeg_destination_mgr {
  JpegWriter() : jpeg_destination_mgr{} {
    info.err = jpeg_std_error(&errors);
    errors.error_exit = [](j_common_ptr info) {
      char message[JMSG_LENGTH_MAX];
      info->err->format_message(info, message);
      fail("cannot write the JPEG: {}", message);
    };
    jpeg_create_compress(&info);
    info.dest = this;
    init_destination = [](j_compress_ptr info) { grow(info); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr) {};
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() { jpeg_destroy_compress(&info); }

  static boolean grow(j_compress_ptr info) {
    auto& writer = *static_cast<JpegWriter*>(info->dest);
    const size_t used = writer.bytes.size();
    writer.bytes.resize(2 * used + 4096);
    writer.next_output_byte = reinterpret_cast<JOCTET*>(writer.bytes.data() + used);
    writer.free_in_buffer = writer.bytes.size() - used;
    return TRUE;
  }

  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  std::string bytes;
};

struct PngWriter {
  PngWriter() {
    png = png_create_write_struct(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_structp, const char* message) { fail("cannot write the PNG: {}", message); },
        [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (!info) throw std::bad_alloc();
    const auto append = [](png_structp png, png_bytep data, size_t size) {
      static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(data), size);
    };
    png_set_write_fn(png, &bytes, append, [](png_structp) {});
  }
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;
  ~PngWriter() { png_destroy_write_struct(&png, &info); }

  std::string bytes;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

}  // namespace

std::string encode_jpeg(const Tensor& image, const JpegEncoding& options) {
  expect_image(image,
               image.dtype() == DType::U8 && image.rank() == 3 && (image.dim(2) == 1 || image.dim(2) == 3),
               "JPEG");
  if (options.quality < 0 || options.quality > 100) fail("a JPEG's quality must lie between 0 and 100");
  JpegWriter writer;
  jpeg_compress_struct& info = writer.info;
  info.image_height = image.dim(0);
  info.image_width = image.dim(1);
  info.input_components = static_cast<int>(image.dim(2));
  info.in_color_space = image.dim(2) == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&info);
  info.optimize_coding = options.optimize_size;
  if (!options.halve_chroma) info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = 1;
  info.density_unit = options.density_per_cm ? 2 : 1;
  info.X_density = options.x_density;
  info.Y_density = options.y_density;
  jpeg_start_compress(&info, TRUE);
  if (!options.xmp.empty()) {
    const std::string marker = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + std::string(options.xmp);
    jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  }
  while (info.next_scanline < info.image_height) {
    auto* row =
        const_cast<JSAMPLE*>(image.data<uint8_t>()) + info.next_scanline * image.dim(1) * image.dim(2);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  return writer.bytes.substr(0, writer.bytes.size() - writer.free_in_buffer);
}

std::string encode_png(const Tensor& image, int level) {
  const bool is_deep = image.dtype() == DType::U16;
  expect_image(image, (is_deep || image.dtype() == DType::U8) && image.rank() == 3 && image.dim(2) <= 4,
               "PNG");
  if (level < -1 || level > 9) fail("a PNG's compression must lie between -1 and 9");
  constexpr int kColors[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                             PNG_COLOR_TYPE_RGB_ALPHA};
  PngWriter writer;
  png_set_compression_level(writer.png, level);
  png_set_compression_mem_level(writer.png, 9);
  png_set_IHDR(writer.png, writer.info, image.dim(1), image.dim(0), is_deep ? 16 : 8,
               kColors[image.dim(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(writer.png, writer.info);
  if (is_deep) png_set_swap(writer.png);
  const size_t row_size = image.byte_size() / image.dim(0);
  for (int64_t y = 0; y < image.dim(0); ++y) {
    png_write_row(writer.png, reinterpret_cast<png_const_bytep>(image.bytes() + y * row_size));
  }
  png_write_end(writer.png, nullptr);
  return std::move(writer.bytes);
}

}  // namespace thaw::io
