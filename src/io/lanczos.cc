// Pillow's Lanczos resize, to the bit. Combining whole rows vectorises well, so columns are turned into rows.

#include <cmath>
#include <cstring>
#include <numbers>

#include "base/error.h"
#include "io/image.h"

namespace thaw::io {
namespace {

constexpr int kLobes = 3;
constexpr int kWeightBits = 22;

double lanczos(double x) {
  const auto sinc = [](double t) {
    return t == 0 ? 1 : std::sin(t * std::numbers::pi) / (t * std::numbers::pi);
  };
  return std::abs(x) < kLobes ? sinc(x) * sinc(x / kLobes) : 0;
}

// The fixed-point weights of the inputs from `first` on.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

Taps taps_for(int64_t output, int64_t input_size, int64_t output_size) {
  const double scale = static_cast<double>(input_size) / output_size;
  const double stretch = std::max(scale, 1.0);  // Shrinking widens the window, against aliasing.
  const double center = (output + 0.5) * scale;
  Taps taps{std::max<int64_t>(std::floor(center - kLobes * stretch + 0.5), 0)};
  const int64_t end = std::min<int64_t>(std::floor(center + kLobes * stretch + 0.5), input_size);
  std::vector<double> weights;
  double total = 0;
  for (int64_t input = taps.first; input < end; ++input) {
    total += weights.emplace_back(lanczos((input - center + 0.5) * (1 / stretch)));
  }
  for (double weight : weights) taps.weights.push_back(std::lround(weight / total * (1 << kWeightBits)));
  return taps;
}

[[gnu::always_inline]] inline void combine_rows_portably(const uint8_t* in, const Taps& taps, int64_t length,
                                                         uint8_t* __restrict out) {
  std::vector<int32_t> sums(length, 1 << (kWeightBits - 1));
  for (const int32_t weight : taps.weights) {
    for (int64_t i = 0; i < length; ++i) sums[i] += in[i] * weight;
    in += length;
  }
  for (int64_t i = 0; i < length; ++i) out[i] = std::clamp(sums[i] >> kWeightBits, 0, 255);
}

// Baseline x86-64 has no quick product of 32-bit lanes.
#if defined(__x86_64__)
[[gnu::target("avx2")]] void combine_rows_with_avx2(const uint8_t* in, const Taps& taps, int64_t length,
                                                    uint8_t* out) {
  combine_rows_portably(in, taps, length, out);
}
#endif

void combine_rows(const uint8_t* in, const Taps& taps, int64_t length, uint8_t* out) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return combine_rows_with_avx2(in, taps, length, out);
#endif
  combine_rows_portably(in, taps, length, out);
}

Tensor resize_height(const Tensor& image, int64_t height) {
  if (image.dim(0) == height) return image;
  Tensor result(DType::U8, {height, image.dim(1), image.dim(2)});
  const int64_t length = image.dim(1) * image.dim(2);
  for (int64_t row = 0; row < height; ++row) {
    const Taps taps = taps_for(row, image.dim(0), height);
    combine_rows(image.data<uint8_t>() + taps.first * length, taps, length,
                 result.data<uint8_t>() + row * length);
  }
  return result;
}

template <int kChannels>
Tensor transposed_pixels(const Tensor& image) {
  constexpr int64_t kBand = 32;  // So many rows stay in the cache while their columns are read.
  const int64_t height = image.dim(0), width = image.dim(1);
  Tensor result(DType::U8, {width, height, kChannels});
  const uint8_t* in = image.data<uint8_t>();
  uint8_t* out = result.data<uint8_t>();
  for (int64_t top = 0; top < height; top += kBand) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t y = top; y < std::min(top + kBand, height); ++y)
        std::memcpy(out + (x * height + y) * kChannels, in + (y * width + x) * kChannels, kChannels);
    }
  }
  return result;
}

}  // namespace

Tensor resize_lanczos(const Tensor& image, int64_t height, int64_t width) {
  constexpr Tensor (*kTransposes[])(const Tensor&) = {transposed_pixels<1>, transposed_pixels<2>,
                                                      transposed_pixels<3>, transposed_pixels<4>};
  if (image.rank() != 3 || image.size() == 0 || image.dim(2) > std::ssize(kTransposes))
    fail("only an image with rows, columns and up to four channels can be resized");
  const auto transposed = kTransposes[image.dim(2) - 1];
  return resize_height(image.dim(1) == width ? image : transposed(resize_height(transposed(image), width)),
                       height);
}

}  // namespace thaw::io
