#include "io/wav.h"

#include <bit>
#include <cmath>
#include <utility>

#include "base/shape.h"
#include "io/field.h"

namespace thaw::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float kFullScale = 32768;
constexpr uint16_t kPcm = 1, kFloat = 3, kExtensible = 0xFFFE;

struct WavFormat {
  uint16_t encoding;
  uint16_t channels;
  uint32_t sample_rate;
  uint32_t bytes_per_second;
  uint16_t bytes_per_frame;
  uint16_t bits_per_sample;
};

template <class T>
std::string as_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string_view find_chunk(std::string_view chunks, std::string_view name) {
  while (!chunks.empty()) {
    const size_t size = read_field<uint32_t>("WAV", chunks, 4);
    if (size > chunks.size() - 8) fail("the WAV data is cut short");
    if (chunks.starts_with(name)) return chunks.substr(8, size);
    chunks.remove_prefix(std::min(8 + size + size % 2, chunks.size()));
  }
  fail("the WAV data has no {} chunk", quote(name));
}

std::string chunk(std::string_view name, const std::string& contents) {
  return std::string(name) + as_bytes(static_cast<uint32_t>(contents.size())) + contents;
}

WavFormat read_wav_format(std::string_view header, WavEncodings allowed) {
  constexpr size_t kSubformatOffset = 24;
  auto format = read_field<WavFormat>("WAV", header, 0);
  const int bits = format.bits_per_sample;
  bool is_known = format.encoding == kPcm && bits == 16;
  if (allowed == WavEncodings::Uncompressed) {
    if (format.encoding == kExtensible)
      format.encoding = read_field<uint16_t>("WAV", header, kSubformatOffset);
    is_known = format.encoding == kPcm ? bits > 0 && bits <= 32 && bits % 8 == 0
                                       : format.encoding == kFloat && bits == 32;
  }
  if (!is_known)
    fail("the WAV audio has {}-bit samples in encoding {}\nconvert it to 16-bit PCM", bits, format.encoding);
  if (format.channels == 0 || format.bytes_per_frame != bits / 8 * format.channels)
    fail("the WAV audio has {} channel(s) in frames of {} bytes", format.channels, format.bytes_per_frame);
  return format;
}

// Only samples of one byte are unsigned.
float pcm_level(const char* sample, int width) {
  uint32_t bits = 0;
  for (int byte = 0; byte < width; ++byte)
    bits = bits >> 8 | uint32_t{static_cast<uint8_t>(sample[byte])} << 24;
  return static_cast<float>(static_cast<int32_t>(width == 1 ? bits ^ 1U << 31 : bits)) * 0x1p-31F;
}

}  // namespace

bool is_wav(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE";
}

Sound decode_wav(std::string_view bytes, WavEncodings allowed) {
  if (!is_wav(bytes)) fail("the data is not WAV audio");
  const WavFormat format = read_wav_format(find_chunk(bytes.substr(12), "fmt "), allowed);
  const std::string_view data = find_chunk(bytes.substr(12), "data");
  Tensor samples(DType::F32, {std::ssize(data) / format.bytes_per_frame, format.channels});
  if (format.encoding == kFloat) {
    std::memcpy(samples.bytes(), data.data(), samples.byte_size());
  } else {
    const int width = format.bits_per_sample / 8;
    const char* next = data.data();
    for (float& level : samples.values<float>()) level = pcm_level(std::exchange(next, next + width), width);
  }
  return {samples, static_cast<int32_t>(format.sample_rate)};
}

std::string encode_wav(const Tensor& audio, int64_t sample_rate) {
  if (sample_rate <= 0 || audio.dim(1) == 0 || audio.dim(1) > INT16_MAX || audio.size() > INT32_MAX - 32) {
    fail("WAV cannot hold audio of shape {} at {} Hz", to_string(audio.shape()), sample_rate);
  }
  const auto channels = static_cast<uint16_t>(audio.dim(1));
  const auto rate = static_cast<uint32_t>(sample_rate);
  const WavFormat format = {kPcm, channels, rate, 2 * channels * rate, static_cast<uint16_t>(2 * channels),
                            16};
  std::string data;
  for (const float sample : audio.values<float>()) {
    const float level = std::fmin(std::fmax(std::round(sample * kFullScale), -kFullScale), kFullScale - 1);
    data += as_bytes(static_cast<int16_t>(level));
  }
  return chunk("RIFF", "WAVE" + chunk("fmt ", as_bytes(format)) + chunk("data", data));
}

}  // namespace thaw::io
