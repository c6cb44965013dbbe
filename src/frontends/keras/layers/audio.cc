// Spectrograms.

#include <numbers>

#include "frontends/keras/layers/call.h"
#include "frontends/tensorflow/ops/window.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

Value counting(int64_t count) { return cast(iota(index(count)), DType::F64); }

// Periodic, and in the middle of `length` zeros.
Value taper(C call, int64_t length) {
  const int64_t own = call.config().integer("sequence_length", length);
  const std::string name = call.config().text("window", "");
  if (own < 1 || own > length) fail("sequence_length must be from 1 to fft_length");
  if (!name.empty() && name != "hann" && name != "hamming")
    unsupported("the window {} is not supported", quote(name));
  const double level = name.empty() ? 1 : name == "hann" ? 0.5 : 0.54;
  // TensorFlow leaves one of odd length symmetric.
  const double period = static_cast<double>(std::max<int64_t>(own - own % 2, 1));
  const Value curve =
      level - unary(UnaryFn::Cos, counting(own) * (2 * std::numbers::pi / period)) * (1 - level);
  const int64_t before = (length - own) / 2;
  return pad(curve, constant(Tensor::of<int64_t>({1, 2}, {before, length - own - before})),
             scalar(DType::F64, 0));
}

// [frequency, band]: triangles that are evenly spaced in mels.
Value mel_weights(C call, int64_t frequencies) {
  const auto mels = [](Value hertz) { return unary(UnaryFn::Log1p, hertz / 700) * 1127; };
  const int64_t bands = call.config().per_axis("num_mel_bins", 1)[0];
  const double nyquist = call.config().real("sampling_rate") / 2;
  const Value lowest = mels(scalar(DType::F64, call.config().real("min_freq", 0)));
  const Value spacing = (mels(scalar(DType::F64, call.config().real("max_freq", nyquist))) - lowest) /
                        static_cast<double>(bands + 1);
  const Value places =
      (mels(counting(frequencies) * (nyquist / static_cast<double>(frequencies - 1))) - lowest) / spacing;
  return maximum(1 - abs(expand_dims(places, 1) - counting(bands) - 1), 0);
}

Object mel_spectrogram(C call) {
  const Settings& config = call.config();
  const Value x = tf::with_rank(call.real_input(), 2, "the sound");
  const int64_t length = config.per_axis("fft_length", 1)[0];
  const Value padded = pad(x, constant(Tensor::of<int64_t>({2, 2}, {0, 0, length / 2, length / 2})),
                           scalar(x.dtype(), 0), Pad::Mode::Reflect);
  const Window steps{config.per_axis("sequence_stride", 1), {1}, false, {0}, {0}};
  const Value frames = squeeze(tf::extract_windows(expand_dims(padded, -1), {length}, steps), -1);
  const Value spectrum =
      call.context.ops.apply("RFFT", {cast(frames, DType::F32) * cast(taper(call, length), DType::F32),
                                      cast(indices({length}), DType::I32)});
  const Value parts = bitcast(spectrum, DType::F32), squares = reduce(ReduceFn::Sum, parts * parts, {-1});
  const double exponent = config.real("mag_exp", 2) / 2;
  const Value powers = exponent == 1 ? squares : binary(BinaryFn::Pow, squares, scalar(DType::F32, exponent));
  Value bands = matmul(powers, cast(mel_weights(call, length / 2 + 1), DType::F32));
  if (config.flag("power_to_db", true)) {
    const double least = config.real("min_power"),
                 reference = std::max(std::abs(config.real("ref_power")), least);
    bands = log(maximum(bands, least) / reference) * (10 / std::numbers::ln10);
    bands = maximum(bands, reduce_all(ReduceFn::Max, bands) - config.real("top_db"));
  }
  return cast(move_axis(bands, -1, 1), x.dtype());
}

constexpr LayerType kAudioLayers[] = {
    {"MelSpectrogram", mel_spectrogram, Masks::Own,
     [](Layer& layer, PartReader&) { layer.expect_built_in("fft_length"); }},
};

}  // namespace

std::span<const LayerType> audio_layers() { return kAudioLayers; }

}  // namespace thaw::keras
