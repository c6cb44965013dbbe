#include "io/sound_input.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "io/rows.h"
#include "io/wav.h"

namespace thaw::io {
namespace {

// A letter for each axis: batch, time and channels.
std::string_view sound_layout(const Shape& shape) {
  const auto is_channels = [](int64_t size) { return size == 1 || size == 2; };
  switch (shape.size()) {
    case 1: return "T";
    case 2: return is_channels(shape[1]) ? "TC" : "NT";
    case 3:
      return is_channels(shape[2]) || (shape[2] == kUnknown && shape[1] != 1) ? "NTC"
             : shape[1] == 1                                                  ? "NCT"
                                                                              : "";
    default: return "";
  }
}

// float32[1, length, channels], with silence at the end. Mono is the mean of the channels, or is repeated.
Tensor mixed(const Tensor& samples, int64_t length, int64_t channels) {
  const int64_t stored = samples.dim(1);
  Tensor result = Tensor::zeros(DType::F32, {1, length, channels});
  const float* in = samples.data<float>();
  float* out = result.data<float>();
  if (stored == channels) {
    std::copy_n(in, samples.size(), out);
    return result;
  }
  for (int64_t left = samples.dim(0); left > 0; --left, in += stored)
    out = std::fill_n(out, channels, std::accumulate(in, in + stored, 0.0F) / static_cast<float>(stored));
  return result;
}

}  // namespace

bool has_batch_of_sounds(const Shape& shape) { return sound_layout(shape).starts_with('N'); }

Tensor sound_as_input(std::string_view bytes, const std::string& path, const ExpectedValue& expected,
                      const ValueOptions& options) {
  const DType dtype = expected.dtype.value_or(DType::F32);
  Shape shape = expected.shape.value_or(Shape(2, kUnknown));
  const std::string_view layout = sound_layout(shape);
  if (layout.empty() || !(is_float(dtype) || dtype == DType::I16)) {
    fail("{} is a sound, but {}{} is not a waveform's type\ngive a .npy file", quote(path), name_of(dtype),
         to_string(shape));
  }
  const auto size_or = [&](char axis, int64_t unknown) {
    const size_t place = layout.find(axis);
    return place == std::string_view::npos ? 1 : shape[place] == kUnknown ? unknown : shape[place];
  };

  const auto [samples, rate] = decode_wav(bytes, WavEncodings::Uncompressed);
  const int64_t length = size_or('T', samples.dim(0)), channels = size_or('C', samples.dim(1));
  if (options.sample_rate != 0 && rate != options.sample_rate) {
    fail(
        "the sound is sampled at {} Hz, not at {} Hz\nresample it to the model's rate, which --sample-rate "
        "can state",
        rate, options.sample_rate);
  }
  if (samples.dim(0) > length)
    fail(
        "the sound has {} samples at {} Hz, but the input takes {}\ncut it, or resample it to the model's "
        "rate",
        samples.dim(0), rate, length);
  if (samples.dim(1) > channels && channels > 1)
    fail("the sound has {} channels, but the input takes {}\nmix it down", samples.dim(1), channels);

  Tensor value = mixed(samples, length, channels);
  if (dtype == DType::I16) {
    for (float& level : value.values<float>())
      level = std::clamp(std::round(level * 32768), -32768.0F, 32767.0F);
  }
  const Shape sizes = {size_or('N', 1), length, channels};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = sizes[std::string_view("NTC").find(layout[axis])];
  if (options.notes) {
    options.notes->push_back(fmt::format(
        "{} ({} samples in {} channel(s) at {} Hz) is {} {}{}", quote(path), samples.dim(0), samples.dim(1),
        rate, length > samples.dim(0) ? "padded to" : "read as", name_of(dtype), to_string(shape)));
  }
  return convert_losslessly(repeat_rows(value, sizes[0]).reshaped(shape), dtype);
}

}  // namespace thaw::io
