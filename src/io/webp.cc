// Decodes WebP.

#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "base/error.h"
#include "base/memory_limit.h"
#include "io/image.h"

namespace thaw::io {
namespace {

WebPData data_of(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

void expect_valid_webp(bool is_valid) {
  if (!is_valid) fail("the WebP data is invalid");
}

Tensor decode_animation(const WebPData& data, bool only_first) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info;
  expect_valid_webp(decoder && WebPAnimDecoderGetInfo(decoder.get(), &info) && info.frame_count > 0);
  Tensor frames(DType::U8, {only_first ? 1 : info.frame_count, info.canvas_height, info.canvas_width, 4});
  const int64_t frame_size = frames.size() / frames.dim(0);
  for (int64_t frame = 0; frame < frames.dim(0); ++frame) {
    uint8_t* canvas = nullptr;
    int milliseconds = 0;
    expect_valid_webp(WebPAnimDecoderGetNext(decoder.get(), &canvas, &milliseconds));
    std::memcpy(frames.data<uint8_t>() + frame * frame_size, canvas, frame_size);
  }
  return frames;
}

}  // namespace

Tensor decode_webp(std::string_view bytes, bool only_first) {
  const WebPData data = data_of(bytes);
  WebPBitstreamFeatures features;
  expect_valid_webp(WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK);
  // The library's own canvases.
  claim_memory(8.0 * features.height * features.width);
  if (features.has_animation) return decode_animation(data, only_first);
  const int channels = features.has_alpha ? 4 : 3;
  Tensor image(DType::U8, {1, features.height, features.width, channels});
  const auto decode = features.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  expect_valid_webp(
      decode(data.bytes, data.size, image.data<uint8_t>(), image.byte_size(), features.width * channels));
  return image;
}

std::string webp_exif(std::string_view bytes) {
  const WebPData data = data_of(bytes);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPChunkIterator found;
  if (!chunks || !WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found)) return {};
  const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  return std::string(exif.substr(exif.starts_with(kExifHeader) ? kExifHeader.size() : 0));
}

}  // namespace thaw::io
