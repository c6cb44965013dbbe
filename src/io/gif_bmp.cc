// Decodes GIF and BMP.

#include <gif_lib.h>

#include <cstring>

#include "base/error.h"
#include "base/memory_limit.h"
#include "io/field.h"
#include "io/image.h"

namespace thaw::io {
namespace {

// A code of 12 bits stands for at most 4096 pixels.
constexpr double kMostPixelsPerByte = 4096 / 1.5;

// Frames that reach beyond the canvas are clipped.
void draw_frame(GifFileType& gif, int number, int64_t height, int64_t width, uint8_t* canvas) {
  const SavedImage& frame = gif.SavedImages[number];
  const GifImageDesc& area = frame.ImageDesc;
  const ColorMapObject* palette = area.ColorMap ? area.ColorMap : gif.SColorMap;
  if (palette == nullptr) fail("frame {} of the GIF has no palette", number);
  GraphicsControlBlock control;
  DGifSavedExtensionToGCB(&gif, number, &control);
  for (int64_t y = 0; y < std::min<int64_t>(area.Height, height - area.Top); ++y) {
    for (int64_t x = 0; x < std::min<int64_t>(area.Width, width - area.Left); ++x) {
      const int entry = frame.RasterBits[y * area.Width + x];
      if (entry == control.TransparentColor) continue;
      if (entry >= palette->ColorCount) fail("frame {} of the GIF has a colour outside its palette", number);
      std::memcpy(canvas + ((area.Top + y) * width + area.Left + x) * 3, &palette->Colors[entry], 3);
    }
  }
}

}  // namespace

Tensor decode_gif(std::string_view bytes) {
  const InputFunc read = [](GifFileType* gif, GifByteType* buffer, int size) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    if (gif->ImageCount > 0) claim_memory(kMostPixelsPerByte * size);
    const size_t count = rest.copy(reinterpret_cast<char*>(buffer), size);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  };
  int error = 0;
  const auto close = [](GifFileType* gif) { DGifCloseFile(gif, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&bytes, read, &error));
  if (!gif || DGifSlurp(gif.get()) != GIF_OK) {
    const char* reason = GifErrorString(gif ? gif->Error : error);
    fail("the GIF data is invalid: {}", reason ? reason : "a frame has no size");
  }
  // TensorFlow takes the canvas from the largest frame, not from the header.
  int64_t height = 0;
  int64_t width = 0;
  for (const SavedImage& frame : std::span(gif->SavedImages, gif->ImageCount)) {
    height = std::max<int64_t>(height, frame.ImageDesc.Height);
    width = std::max<int64_t>(width, frame.ImageDesc.Width);
  }
  const int64_t frame_size = height * width * 3;
  if (frame_size == 0) fail("the GIF has no picture");
  if (frame_size > INT32_MAX / gif->ImageCount) fail("the GIF's frames are over the limit of 2 GiB");
  Tensor frames = Tensor::zeros(DType::U8, {gif->ImageCount, height, width, 3});
  for (int number = 0; number < gif->ImageCount; ++number) {
    uint8_t* canvas = frames.data<uint8_t>() + number * frame_size;
    if (number > 0) std::copy_n(canvas - frame_size, frame_size, canvas);
    draw_frame(*gif, number, height, width, canvas);
  }
  return frames;
}

Tensor decode_bmp(std::string_view bytes, int channels) {
  const int64_t start = read_field<uint32_t>("BMP", bytes, 10);
  const int64_t width = read_field<int32_t>("BMP", bytes, 18);
  const int64_t rows = read_field<int32_t>("BMP", bytes, 22);  // Negative if the top one comes first.
  const int64_t bits = read_field<uint16_t>("BMP", bytes, 28);
  if (bits != 8 && bits != 24 && bits != 32) fail("a BMP must have 8, 24 or 32 bits a pixel, not {}", bits);
  const int64_t stored = bits / 8;
  if (channels == 0) channels = static_cast<int>(stored);
  if (channels != stored && channels != 3 && channels != 4)
    fail("this BMP cannot be decoded to {} channel(s)", channels);
  const int64_t height = std::abs(rows);
  if (width <= 0 || height == 0) fail("the BMP has a size of {}x{}", width, height);
  const int64_t stride = (width * stored + 3) / 4 * 4;
  const int64_t spare = std::ssize(bytes) - start - width * stored;
  if (spare < 0 || spare / stride < height - 1) fail("the BMP data is cut short, or compressed");

  Tensor image(DType::U8, {height, width, channels});
  uint8_t* out = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel = bytes.data() + start + (rows < 0 ? y : height - 1 - y) * stride;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      // Blue comes first. As in TensorFlow, 8 bits are a grey level whatever the palette says.
      for (int c = 0; c < std::min(channels, 3); ++c) *out++ = pixel[stored == 1 ? 0 : 2 - c];
      if (channels == 4) *out++ = stored == 4 ? pixel[3] : 255;
    }
  }
  return image;
}

}  // namespace thaw::io
