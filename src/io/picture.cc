// Photographs as Pillow prepares them, since that is what most models were trained and tested on.

#include <libexif/exif-data.h>

#include <memory>

#include "base/error.h"
#include "io/image.h"

namespace thaw::io {
namespace {

// From 1 (upright) to 8.
int exif_orientation(const std::string& tiff) {
  if (tiff.empty()) return 1;
  const std::string segment = std::string(kExifHeader) + tiff;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(segment.data()), segment.size()),
      exif_data_unref);
  if (!exif) throw std::bad_alloc();
  // The other directories describe the thumbnail and the camera.
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Tensor turn_upright(const Tensor& image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool rows_reversed = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool columns_reversed = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const int64_t height = image.dim(0), width = image.dim(1), channels = image.dim(2);
  Tensor upright(DType::U8, {transposed ? width : height, transposed ? height : width, channels});
  const uint8_t* in = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, in += channels) {
      const int64_t row = rows_reversed ? height - 1 - y : y;
      const int64_t column = columns_reversed ? width - 1 - x : x;
      const int64_t pixel = transposed ? column * height + row : row * width + column;
      std::copy_n(in, channels, upright.data<uint8_t>() + pixel * channels);
    }
  }
  return upright;
}

Tensor with_channels(const Tensor& image, int channels) {
  const int64_t stored = image.dim(2);
  const bool is_grey = stored < 3;
  if (channels == 0) channels = is_grey ? 1 : 3;
  if (channels == stored) return image;
  Tensor result(DType::U8, {image.dim(0), image.dim(1), channels});
  const uint8_t* in = image.data<uint8_t>();
  uint8_t* out = result.data<uint8_t>();
  for (int64_t left = image.dim(0) * image.dim(1); left > 0; --left, in += stored, out += channels) {
    if (channels == 1 && !is_grey) {
      out[0] = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;  // ITU-R 601 luma.
      continue;
    }
    for (int channel = 0; channel < std::min(channels, 3); ++channel)
      out[channel] = in[is_grey ? 0 : channel];
    if (channels == 4) out[3] = stored == 2 ? in[1] : 255;
  }
  return result;
}

}  // namespace

Tensor decode_picture(std::string_view bytes, int channels) {
  Tensor stored;
  std::string exif;
  switch (image_format(bytes)) {
    case ImageFormat::Jpeg:
      stored = decode_jpeg(bytes, {.accurate_dct = true});
      exif = jpeg_exif(bytes);
      break;
    case ImageFormat::Png: stored = decode_png(bytes, 0, DType::U8, &exif); break;
    case ImageFormat::Webp:
      stored = decode_webp(bytes, true);
      stored = stored.reshaped({stored.dim(1), stored.dim(2), stored.dim(3)});
      exif = webp_exif(bytes);
      break;
    default: fail("the image is not a JPEG, PNG or WebP\nconvert it to PNG");
  }
  return with_channels(turn_upright(stored, exif_orientation(exif)), channels);
}

}  // namespace thaw::io
