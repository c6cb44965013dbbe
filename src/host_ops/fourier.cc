// Fourier transforms of any length.

#include <bit>
#include <unsupported/Eigen/FFT>

#include "base/function_ref.h"
#include "host_ops/signal.h"

namespace thaw::host_ops {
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
    claim_memory(static_cast<double>(length) * sizeof(Complex) * (is_direct_ ? 4 : 16));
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
    // These terms are real. Rounding errors in their imaginary parts would turn a phase of pi into -pi.
    out[0].imag(0);
    if (length_ % 2 == 0) out[length_ / 2].imag(0);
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

int64_t length_of(const Tensor& tensor) {
  if (tensor.rank() == 0) fail("a scalar has no Fourier transform");
  return tensor.dim(-1);
}

bool is_double(const Tensor& tensor) { return tensor.dtype() == DType::F64 || tensor.dtype() == DType::C128; }

Tensor with_length(const Tensor& tensor, int64_t length, DType dtype) {
  Shape shape = tensor.shape();
  shape.back() = length;
  return {dtype, shape};
}

// Each row is widened to float64 on its own, so that it stays in the cache. `out` has a row for each of `in`.
void for_each_row(const Tensor& in, int64_t length, Tensor& out,
                  FunctionRef<void(Transform&, const double*, double*)> apply) {
  const auto parts_of = [](const Tensor& rows) { return rows.dim(-1) * (is_complex(rows.dtype()) ? 2 : 1); };
  const DType part = is_double(in) ? DType::F64 : DType::F32;
  for_each_range(out.size() / out.dim(-1), 40.0 * length, [&](int64_t row, int64_t end) {
    Transform transform(length);
    std::vector<double> from(parts_of(in)), to(parts_of(out));
    for (; row < end; ++row) {
      convert_elements(part, in.bytes() + row * from.size() * size_of(part), DType::F64, from.data(),
                       std::ssize(from));
      apply(transform, from.data(), to.data());
      convert_elements(DType::F64, to.data(), part, out.bytes() + row * to.size() * size_of(part),
                       std::ssize(to));
    }
  });
}

void expect_complex(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) fail("expected complex numbers, but got {}", name_of(tensor.dtype()));
}

}  // namespace

Tensor fourier(const Tensor& complex, bool inverse) {
  expect_complex(complex);
  Tensor terms = with_length(complex, length_of(complex), complex.dtype());
  if (terms.size() == 0) return terms;
  const auto apply = inverse ? &Transform::inverse : &Transform::complex;
  for_each_row(complex, length_of(complex), terms, [&](Transform& transform, const double* in, double* out) {
    (transform.*apply)(reinterpret_cast<const Complex*>(in), reinterpret_cast<Complex*>(out));
  });
  return terms;
}

Tensor real_fourier(const Tensor& real) {
  const int64_t length = length_of(real);
  Tensor terms =
      with_length(real, length == 0 ? 0 : length / 2 + 1, is_double(real) ? DType::C128 : DType::C64);
  if (terms.size() == 0) return terms;
  for_each_row(convert(real, is_double(real) ? DType::F64 : DType::F32), length, terms,
               [&](Transform& transform, const double* in, double* out) {
                 transform.real(in, reinterpret_cast<Complex*>(out));
               });
  return terms;
}

Tensor inverse_real_fourier(const Tensor& terms, int64_t length) {
  expect_complex(terms);
  const int64_t count = length_of(terms);
  Tensor real = with_length(terms, length, is_double(terms) ? DType::F64 : DType::F32);
  if (real.size() == 0) return real;
  if (count != length / 2 + 1)
    fail("a signal of length {} has {} terms, not {}", length, length / 2 + 1, count);
  for_each_row(terms, length, real, [&](Transform& transform, const double* in, double* out) {
    Spectrum full(length), signal(length);
    const auto* half = reinterpret_cast<const Complex*>(in);
    for (int64_t i = 0; i < length; ++i) full[i] = i < count ? half[i] : std::conj(half[length - i]);
    transform.inverse(full.data(), signal.data());
    for (const Complex& value : signal) *out++ = value.real();
  });
  return real;
}

}  // namespace thaw::host_ops
