#pragma once

// WAV files.

#include <string>
#include <string_view>

#include "thaw/tensor.h"

namespace thaw::io {

struct Sound {
  Tensor samples;  // float32[frames, channels], from -1 to 1.
  int32_t rate;    // In hertz.
};

enum class WavEncodings {
  Pcm16,         // All that TensorFlow reads.
  Uncompressed,  // Integers of 8 to 32 bits, or float32.
};

// By the leading bytes.
bool is_wav(std::string_view bytes);

Sound decode_wav(std::string_view bytes, WavEncodings allowed);

// 16-bit PCM, from float32[frames, channels].
std::string encode_wav(const Tensor& audio, int64_t sample_rate);

}  // namespace thaw::io
