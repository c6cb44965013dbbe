#pragma once

// Signal processing.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// Discrete Fourier transforms along the last axis, of any length in O(n log n). Results have the operand's
// precision, and inverses divide by the length.

Tensor fourier(const Tensor& complex, bool inverse);

// The first length / 2 + 1 terms.
Tensor real_fourier(const Tensor& real);
Tensor inverse_real_fourier(const Tensor& terms, int64_t length);

// Audio is float32[samples, channels] in [-1, 1].

// (audio, int32 sample rate) of 16-bit PCM. Unless negative, `samples` and `channels` are reached by cutting,
// by adding silence and by repeating the last channel.
Tensors decode_wav(std::string_view bytes, int64_t samples, int64_t channels);
std::string encode_wav(const Tensor& audio, int64_t sample_rate);

// The magnitudes [channels, frames, bins] of Hann-windowed frames, each padded to a power of two.
Tensor spectrogram(const Tensor& audio, int64_t window, int64_t stride, bool squared);
int64_t spectrogram_bins(int64_t window);

struct MelOptions {
  double lowest_frequency;
  double highest_frequency;
  int64_t bands;
  int64_t coefficients;
};

// The mel-frequency cepstrum [channels, frames, coefficients] of a squared spectrogram.
Tensor mel_cepstrum(const Tensor& spectrogram, int64_t sample_rate, const MelOptions& options);

}  // namespace thaw::host_ops
