#include <bit>
#include <unsupported/Eigen/FFT>

#include "base/complex.h"
#include "host/signal.h"

namespace thaw::host {
namespace {

using Complex = std::complex<double>;
using Spectrum = std::vector<Complex>;

// Eigen's time grows with the largest prime factor. Beyond this one, a convolution is quicker.
bool has_only_small_factors(int64_t length) {
  constexpr int64_t kLargestDirectFactor = 31;
  for (int64_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// Forward transforms of one positive length.
class Transform {
 public:
  explicit Transform(int64_t length)
      : length_(length), is_direct_(length > 1 && has_only_small_factors(length)) {
    if (length > INT32_MAX / 4) fail("a Fourier transform of length {} is too long", length);
    eigen_.SetFlag(Eigen::FFT<double>::HalfSpectrum);
    if (!is_direct_) prepare_chirp();
  }

  void complex(const Complex* in, Complex* out) {
    if (is_direct_) return eigen_.fwd(out, in, length_);
    std::fill(padded_.begin(), padded_.end(), 0);
    for (int64_t i = 0; i < length_; ++i) padded_[i] = in[i] * chirp_[i];
    eigen_.fwd(product_.data(), padded_.data(), std::ssize(padded_));
    for (size_t i = 0; i < product_.size(); ++i) product_[i] *= filter_[i];
    eigen_.inv(padded_.data(), product_.data(), std::ssize(padded_));
    for (int64_t i = 0; i < length_; ++i) out[i] = padded_[i] * chirp_[i];
  }

  void real(const double* in, Complex* out) {
    if (is_direct_) return eigen_.fwd(out, in, length_);
    Spectrum full(in, in + length_);
    complex(full.data(), full.data());
    std::copy_n(full.begin(), length_ / 2 + 1, out);
  }

  // The inverse is the forward transform, read backwards from the first term. Not in place.
  void inverse(const Complex* in, Complex* out) {
    complex(in, out);
    std::reverse(out + 1, out + length_);
    for (int64_t i = 0; i < length_; ++i) out[i] /= static_cast<double>(length_);
  }

 private:
  // Bluestein's identity, jk = (j² + k² - (k - j)²) / 2, turns the transform into a convolution with a chirp.
  void prepare_chirp() {
    padded_.resize(std::bit_ceil<uint64_t>(2 * length_));
    for (int64_t i = 0; i < length_; ++i) {
      chirp_.push_back(
          std::polar(1.0, -M_PI * static_cast<double>(i * i % (2 * length_)) / static_cast<double>(length_)));
      padded_[i] = padded_[(padded_.size() - i) % padded_.size()] = std::conj(chirp_[i]);
    }
    product_ = filter_ = padded_;
    eigen_.fwd(filter_.data(), padded_.data(), std::ssize(padded_));
  }

  int64_t length_;
  bool is_direct_;
  Eigen::FFT<double> eigen_;
  Spectrum chirp_, filter_, padded_, product_;
};

Shape with_length(const Tensor& tensor, int64_t length) {
  Shape shape = tensor.shape();
  shape.back() = length;
  return shape;
}

int64_t length_of(const Tensor& tensor) {
  if (tensor.rank() == 0) fail("a scalar has no Fourier transform");
  return tensor.dim(-1);
}

}  // namespace

Tensor fourier(const Tensor& complex, bool inverse) {
  const int64_t length = length_of(complex);
  if (complex.size() == 0) return complex;
  const Tensor in = convert(complex, DType::C128);
  Tensor out(DType::C128, in.shape());
  Transform transform(length);
  const auto apply = inverse ? &Transform::inverse : &Transform::complex;
  for (int64_t i = 0; i < in.size(); i += length)
    (transform.*apply)(in.data<Complex>() + i, out.data<Complex>() + i);
  return convert(out, complex.dtype());
}

Tensor real_fourier(const Tensor& real) {
  const int64_t length = length_of(real);
  const int64_t terms = length == 0 ? 0 : length / 2 + 1;
  const Tensor in = convert(real, DType::F64);
  Tensor out(DType::C128, with_length(real, terms));
  if (out.size() > 0) {
    Transform transform(length);
    for (int64_t row = 0; row * terms < out.size(); ++row) {
      transform.real(in.data<double>() + row * length, out.data<Complex>() + row * terms);
    }
  }
  return convert(out, real.dtype() == DType::F64 ? DType::C128 : DType::C64);
}

Tensor inverse_real_fourier(const Tensor& terms, int64_t length) {
  const int64_t count = length_of(terms);
  const Tensor in = convert(terms, DType::C128);
  Tensor out(DType::F64, with_length(terms, length));
  if (out.size() > 0) {
    if (count != length / 2 + 1)
      fail("a signal of length {} has {} terms, not {}", length, length / 2 + 1, count);
    Transform transform(length);
    Spectrum full(length);
    Spectrum signal(length);
    for (int64_t row = 0; row * length < out.size(); ++row) {
      const Complex* half = in.data<Complex>() + row * count;
      for (int64_t i = 0; i < length; ++i) full[i] = i < count ? half[i] : std::conj(half[length - i]);
      transform.inverse(full.data(), signal.data());
      double* sample = out.data<double>() + row * length;
      for (const Complex& value : signal) *sample++ = value.real();
    }
  }
  return convert(out, terms.dtype() == DType::C128 ? DType::F64 : DType::F32);
}

}  // namespace thaw::host
