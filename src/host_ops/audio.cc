// WAV files, spectrograms and mel cepstra.

#include <bit>
#include <cmath>

#include "host_ops/signal.h"
#include "io/wav.h"

namespace thaw::host_ops {
namespace {

double mel_of(double frequency) { return 1127 * std::log1p(frequency / 700); }

// Overlapping triangles, evenly spaced in mels. Each bin is shared between two neighbouring bands.
class MelBands {
 public:
  MelBands(int64_t bins, int64_t sample_rate, const MelOptions& options) : bands_(options.bands) {
    const double bin_width = 0.5 * static_cast<double>(sample_rate) / static_cast<double>(bins - 1);
    if (!(options.highest_frequency / bin_width < static_cast<double>(bins))) {
      fail("a sample rate of {} Hz does not reach {} Hz", sample_rate, options.highest_frequency);
    }
    const double lowest = mel_of(options.lowest_frequency);
    const double spacing = (mel_of(options.highest_frequency) - lowest) / static_cast<double>(bands_ + 1);
    const auto last = static_cast<int64_t>(options.highest_frequency / bin_width);
    for (auto bin = static_cast<int64_t>(1.5 + options.lowest_frequency / bin_width); bin <= last; ++bin) {
      const double place = (mel_of(static_cast<double>(bin) * bin_width) - lowest) / spacing;
      const int64_t lower = std::clamp<int64_t>(static_cast<int64_t>(place), 0, bands_);
      shares_.push_back({bin, lower, place - static_cast<double>(lower)});
    }
  }

  std::vector<double> log_energies(const float* squared_magnitudes) const {
    // With a spare band at each end, for the outer slopes.
    std::vector<double> sums(bands_ + 2);
    for (const Share& share : shares_) {
      const double magnitude = std::sqrt(static_cast<double>(squared_magnitudes[share.bin]));
      sums[share.lower] += magnitude * (1 - share.upper_part);
      sums[share.lower + 1] += magnitude * share.upper_part;
    }
    for (double& sum : sums) sum = std::log(std::max(sum, 1e-12));
    return {sums.begin() + 1, sums.end() - 1};
  }

 private:
  struct Share {
    int64_t bin;
    int64_t lower;
    double upper_part;
  };

  int64_t bands_;
  std::vector<Share> shares_;
};

// The first rows of the DCT-II's matrix.
Tensor cosine_basis(int64_t rows, int64_t length) {
  Tensor basis(DType::F64, {rows, length});
  double* entry = basis.data<double>();
  const auto size = static_cast<double>(length);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i)
      *entry++ = std::sqrt(2 / size) * std::cos(M_PI / size * row * (i + 0.5));
  }
  return basis;
}

}  // namespace

Tensors decode_wav(std::string_view bytes, int64_t samples, int64_t channels) {
  const io::Sound sound = io::decode_wav(bytes, io::WavEncodings::Pcm16);
  const int64_t frames = sound.samples.dim(0), stored = sound.samples.dim(1);
  Tensor audio =
      Tensor::zeros(DType::F32, {samples < 0 ? frames : samples, channels < 0 ? stored : channels});
  const float* in = sound.samples.data<float>();
  float* out = audio.data<float>();
  for (int64_t frame = 0; frame < std::min(frames, audio.dim(0)); ++frame, in += stored) {
    for (int64_t channel = 0; channel < audio.dim(1); ++channel) *out++ = in[std::min(channel, stored - 1)];
  }
  return {audio, Tensor::scalar(sound.rate)};
}

std::string encode_wav(const Tensor& audio, int64_t sample_rate) {
  expect_rank(audio, 2, "the audio");
  return io::encode_wav(audio, sample_rate);
}

int64_t spectrogram_bins(int64_t window) {
  if (window < 2 || window > INT32_MAX) fail("a spectrogram cannot have a window of {} samples", window);
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(window)) / 2 + 1;
}

Tensor spectrogram(const Tensor& audio, int64_t window, int64_t stride, bool squared) {
  expect_rank(audio, 2, "the audio");
  if (stride < 1) fail("a spectrogram cannot have a stride of {}", stride);
  const int64_t bins = spectrogram_bins(window);
  const int64_t channels = audio.dim(1);
  const int64_t count = audio.dim(0) < window ? 0 : (audio.dim(0) - window) / stride + 1;
  Tensor magnitudes(DType::F32, {channels, count, bins});
  if (magnitudes.size() == 0) return magnitudes;

  std::vector<double> hann(window);
  for (int64_t i = 0; i < window; ++i) hann[i] = 0.5 - 0.5 * std::cos(2 * M_PI * i / window);
  Tensor frames = Tensor::zeros(DType::F64, {channels * count, 2 * (bins - 1)});
  for_each_range(channels * count, 2.0 * window, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      const float* first = audio.data<float>() + row % count * stride * channels + row / count;
      double* frame = frames.data<double>() + row * frames.dim(1);
      for (int64_t i = 0; i < window; ++i) frame[i] = first[i * channels] * hann[i];
    }
  });
  const Tensor terms = real_fourier(frames);
  const auto* part = reinterpret_cast<const double*>(terms.bytes());
  for (float& magnitude : magnitudes.values<float>()) {
    const auto power = static_cast<float>(part[0] * part[0] + part[1] * part[1]);
    magnitude = squared ? power : std::sqrt(power);
    part += 2;
  }
  return magnitudes;
}

Tensor mel_cepstrum(const Tensor& spectrogram, int64_t sample_rate, const MelOptions& options) {
  expect_rank(spectrogram, 3, "the spectrogram");
  const int64_t bins = spectrogram.dim(2);
  if (bins < 2 || sample_rate < 1) fail("cannot analyse {} bin(s) at {} Hz", bins, sample_rate);
  if (options.coefficients < 1 || options.coefficients > options.bands) {
    fail("{} mel bands cannot give {} coefficients", options.bands, options.coefficients);
  }
  if (!(options.lowest_frequency >= 0 && options.lowest_frequency < options.highest_frequency)) {
    fail("mel bands cannot run from {} Hz to {} Hz", options.lowest_frequency, options.highest_frequency);
  }
  Tensor cepstrum(DType::F32, {spectrogram.dim(0), spectrogram.dim(1), options.coefficients});
  if (cepstrum.size() == 0) return cepstrum;
  const Tensor basis = cosine_basis(options.coefficients, options.bands);
  const MelBands bands(bins, sample_rate, options);
  float* coefficient = cepstrum.data<float>();
  for (int64_t first = 0; first < spectrogram.size(); first += bins) {
    const std::vector<double> energies = bands.log_energies(spectrogram.data<float>() + first);
    const auto* cosine = basis.data<double>();
    for (int64_t row = 0; row < options.coefficients; ++row) {
      double sum = 0;
      for (const double energy : energies) sum += energy * *cosine++;
      *coefficient++ = static_cast<float>(sum);
    }
  }
  return cepstrum;
}

}  // namespace thaw::host_ops
