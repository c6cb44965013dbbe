// Fourier transforms and audio ops.

#include "host_ops/signal.h"

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

// "RFFT2D" transforms two axes.
int transformed_axes(const OpNode& node) {
  return node.op().ends_with("3D") ? 3 : node.op().ends_with("2D") ? 2 : 1;
}

// Cut, or padded with zeros.
Value with_size(Value x, int axis, Value size) {
  if (x.dim(axis) != kUnknown && known_elements(size)[0] == x.dim(axis)) return x;
  const Value kept = slice_axis(x, axis, index(0), minimum(size, size_of(x, axis)));
  Values padding = sizes_of(x);
  padding[normalize_axis(axis, x.rank())] = size - size_of(kept, axis);
  return concat({kept, zeros(x.dtype(), make_shape(padding))}, axis);
}

// Along each of the axes [begin, end), which count from the end.
Value complex_transform(Value x, int begin, int end, bool inverse) {
  for (int axis = begin; axis < end; ++axis) {
    const Value rows = move_axis(x, axis, -1);
    const Value terms =
        host_value(inverse ? HostFn::InverseFourier : HostFn::Fourier, {rows}, shaped_like(x.dtype(), rows),
                   [=](Arguments in) { return host_ops::fourier(in[0], inverse); });
    x = move_axis(terms, -1, axis);
  }
  return x;
}

Values lower_fft(const OpNode& node) {
  const bool inverse = node.op().find("IFFT") != std::string::npos;
  return {complex_transform(node[0], -transformed_axes(node), 0, inverse)};
}

Value term_count(Value length) { return where(length > 0.0, length / 2 + 1, 0.0); }

Values lower_real_fft(const OpNode& node) {
  const int axes = transformed_axes(node);
  const bool inverse = node.op().starts_with("I");
  const Values lengths = elements_of(node[1]);
  if (std::ssize(lengths) != axes) fail("there must be {} transform length(s), not {}", axes, lengths.size());
  Value x = with_rank_at_least(node[0], axes, "the input");
  for (int axis = -axes; axis < 0; ++axis) {
    const Value size = inverse && axis == -1 ? term_count(lengths.back()) : lengths[axes + axis];
    check((size_of(x, axis) >= size) | equal(size_of(x, axis), 0.0),
          "the input is shorter than the transform", {shape_of(x), node[1]});
    x = with_size(x, axis, size);
  }
  if (inverse) {
    x = complex_transform(x, -axes, -1, true);
    const Result signal =
        leading_axes(x.dtype() == DType::C128 ? DType::F64 : DType::F32, x, -1, {Size(lengths.back())});
    return {host_value(HostFn::InverseRealFourier, {x, lengths.back()}, signal, [](Arguments in) {
      return host_ops::inverse_real_fourier(in[0], in[1].item<int64_t>());
    })};
  }
  const Result terms = leading_axes(x.dtype() == DType::F64 ? DType::C128 : DType::C64, x, -1,
                                    {Size(term_count(lengths.back()))});
  x = host_value(HostFn::RealFourier, {x}, terms, [](Arguments in) { return host_ops::real_fourier(in[0]); });
  return {complex_transform(x, -axes, -1, false)};
}

Values lower_decode_wav(const OpNode& node) {
  const int64_t samples = node.integer("desired_samples", -1);
  const int64_t channels = node.integer("desired_channels", -1);
  return host_values(
      "decode_wav", {node[0]}, {{DType::F32, {samples, channels}}, {DType::I32}},
      [=](Arguments in) { return host_ops::decode_wav(in[0].item<std::string>(), samples, channels); });
}

Values lower_encode_wav(const OpNode& node) {
  return {host_value("encode_wav", {node[0], node[1]}, {DType::String}, [](Arguments in) {
    return Tensor::scalar(host_ops::encode_wav(in[0], host_ops::integer_of(in[1], "the sample rate")));
  })};
}

Values lower_spectrogram(const OpNode& node) {
  const Value audio = with_rank(node[0], 2, "the audio");
  const int64_t window = node.integer("window_size");
  const int64_t stride = node.integer("stride");
  const bool squared = node.flag("magnitude_squared", false);
  const int64_t bins = host_ops::spectrogram_bins(window);
  if (stride < 1) fail("the stride must be positive, not {}", stride);
  const Size frames(maximum(floor_div(size_of(audio, 0) - index(window), index(stride)) + 1, 0.0));
  return {host_value("spectrogram", {audio}, {DType::F32, {{audio, 1}, frames, bins}},
                     [=](Arguments in) { return host_ops::spectrogram(in[0], window, stride, squared); })};
}

Values lower_mfcc(const OpNode& node) {
  const host_ops::MelOptions options = {
      node.real("lower_frequency_limit", 20), node.real("upper_frequency_limit", 4000),
      node.integer("filterbank_channel_count", 40), node.integer("dct_coefficient_count", 13)};
  return {host_value("mel_cepstrum", {node[0], node[1]},
                     leading_axes(DType::F32, node[0], 2, {options.coefficients}), [=](Arguments in) {
                       return host_ops::mel_cepstrum(in[0], host_ops::integer_of(in[1], "the sample rate"),
                                                     options);
                     })};
}

constexpr OpEntry kOps[] = {
    {"FFT FFT2D FFT3D IFFT IFFT2D IFFT3D BatchFFT BatchFFT2D BatchFFT3D BatchIFFT BatchIFFT2D BatchIFFT3D",
     lower_fft},
    {"RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D", lower_real_fft},
    {"DecodeWav", lower_decode_wav, "audio sample_rate"},
    {"EncodeWav", lower_encode_wav},
    {"AudioSpectrogram", lower_spectrogram},
    {"Mfcc", lower_mfcc},
};

}  // namespace

OpTable signal_ops() { return kOps; }

}  // namespace thaw::tf
