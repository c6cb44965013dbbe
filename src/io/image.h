#pragma once

// Images are [height, width, channels] tensors. The decoders give what TensorFlow's ops give.

#include <string>
#include <string_view>

#include "thaw/tensor.h"

namespace thaw::io {

// What precedes Exif's TIFF structure in a JPEG.
inline constexpr std::string_view kExifHeader{"Exif\0\0", 6};

enum class ImageFormat { Unknown, Jpeg, Png, Gif, Bmp, Webp };

// By the leading bytes.
ImageFormat image_format(std::string_view bytes);

struct JpegOptions {
  int channels = 0;           // 1 or 3, or 0 for as many as the file has.
  int ratio = 1;              // Shrinks by 1, 2, 4 or 8 while decoding.
  bool accurate_dct = false;  // TensorFlow's default is INTEGER_FAST; Pillow's is INTEGER_ACCURATE.
  bool fancy_upscaling = true;
  bool recover_truncated = false;  // What is missing becomes grey, instead of an error.
  // Empty, or the (y, x, height, width) to keep. Colour is upsampled as if the image ended near those sides.
  Shape window;
};

// uint8.
Tensor decode_jpeg(std::string_view bytes, const JpegOptions& options = {});

// From the header alone.
Shape jpeg_shape(std::string_view bytes);

// The TIFF structure in a JPEG's Exif segment, or nothing.
std::string jpeg_exif(std::string_view bytes);

// `channels` is 1 to 4, or 0 for as many as the file has. `dtype` is U8 or U16. `exif` receives the TIFF
// structure of the Exif chunk, if there is one.
Tensor decode_png(std::string_view bytes, int channels = 0, DType dtype = DType::U8,
                  std::string* exif = nullptr);

// Of each channel, from the header alone.
int png_bit_depth(std::string_view bytes);

// uint8[frames, height, width, 3]. Each frame is drawn over the one before, and the first over black.
Tensor decode_gif(std::string_view bytes);

// uint8[frames, height, width, 3 or 4]. An animation always has an alpha channel.
Tensor decode_webp(std::string_view bytes, bool only_first = false);

std::string webp_exif(std::string_view bytes);

// uint8, from uncompressed pixels of 8, 24 or 32 bits. `channels` is 1, 3, 4, or 0 for as many as the file
// has.
Tensor decode_bmp(std::string_view bytes, int channels = 0);

// The encoders write the bytes that TensorFlow's do.

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool halve_chroma = true;
  bool density_per_cm = false;  // Or per inch.
  int x_density = 300;
  int y_density = 300;
  std::string_view xmp;
};

// From uint8, with 1 or 3 channels.
std::string encode_jpeg(const Tensor& image, const JpegEncoding& options = {});

// From uint8 or uint16, with 1 to 4 channels. `level` is zlib's.
std::string encode_png(const Tensor& image, int level = -1);

// A JPEG, PNG or WebP as Pillow's Image.open().convert() gives it, turned upright as its Exif data asks:
// uint8, with 1, 3 or 4 channels, or 0 for grey or RGB as the file is.
Tensor decode_picture(std::string_view bytes, int channels = 0);

// Pillow's Image.resize() with LANCZOS, on uint8.
Tensor resize_lanczos(const Tensor& image, int64_t height, int64_t width);

}  // namespace thaw::io
