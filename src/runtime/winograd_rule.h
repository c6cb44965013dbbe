#pragma once

// Which results of Winograd's convolution may be kept, on any device. GPU kernels include this file too, so
// it is scalar C++17 that includes nothing.
//
// The transforms spread the rounding error of a tile's largest terms over all its outputs. So an output is
// kept only if its own window has a fair share of the tile's energy. A back end computes:
//
//   for each input channel   gain(the sum of the squares of its weights, over all taps and filters)
//   for each input pixel     pixel(the sum over its channels of the terms gain * x * x, the largest of them,
//                                  whether all its x are 0)
//   for each tile            judge_tile(its pixels, where padding is pixels of zeros)
//
// It then takes, for all filters, a plain sum of products for the outputs in `direct`, a sum of 0 for those
// in `zero`, and the transforms' result for the rest. A NaN, an infinity or a number that could overflow in
// the transforms, whether input or weight, leaves no output of its tile among the rest.
//
// A filter's gradient is a sum over all tiles, and is judged afterwards, for each input channel and some
// tens of filters. It is kept if, for each tap, is_even(the energy of the tap's gradients, the mean energy
// of a point's sums), or if the latter is 0. Here an energy has no gain. Otherwise it is summed directly.

#ifdef __CUDACC__
#define THAW_ANY_DEVICE __device__
#else
#define THAW_ANY_DEVICE
#endif

namespace thaw::winograd {

// Gains make a channel of large numbers with small weights count no more than it does in the sums, so that
// it cannot hide an outlier in another. The floor makes the energy overflow before the transforms do.
THAW_ANY_DEVICE constexpr float gain(float squared_weights) { return squared_weights + 1e-30F; }

// Squares may underflow, but only zeros have no energy.
THAW_ANY_DEVICE constexpr float energy(float squares, bool is_all_zero) {
  return is_all_zero ? squares : squares + 1e-37F;
}

struct Pixel {
  float energy;
  float largest_term;
};

THAW_ANY_DEVICE constexpr Pixel pixel(float terms, float largest_term, bool is_all_zero) {
  return {energy(terms, is_all_zero), largest_term};
}

// An even tile has four times the energy of a window. At the limit, rounding errors are 32 times as large
// as there, which is about 1e-5 of the sum of the window's terms at worst.
THAW_ANY_DEVICE constexpr bool is_even(float window, float tile) {
  constexpr float kLargestRatio = 64 * 64, kLeastReliable = 1e-30F, kLargestFinite = 3e38F;
  return window >= kLeastReliable && tile <= kLargestFinite && tile <= kLargestRatio * window;
}

// One axis of a tile, which has `outputs + taps - 1` pixels.
struct Axis {
  int outputs;
  int taps;
};

// Sets of a tile's outputs: bit `y * columns.outputs + x`.
struct Verdict {
  unsigned direct = 0;
  unsigned zero = 0;
};

// The pixels come row after row.
THAW_ANY_DEVICE constexpr Verdict judge_tile(const Pixel* pixels, Axis rows, Axis columns) {
  const int height = rows.outputs + rows.taps - 1, width = columns.outputs + columns.taps - 1;
  float tile = 0;
  for (int i = 0; i < height * width; ++i) tile += pixels[i].energy;

  Verdict verdict;
  if (tile == 0) return verdict;  // The transforms of zeros are exact.
  for (int y = 0; y < rows.outputs; ++y) {
    for (int x = 0; x < columns.outputs; ++x) {
      Pixel window = {0, 0};
      for (int i = 0; i < rows.taps; ++i) {
        for (int j = 0; j < columns.taps; ++j) {
          const Pixel& part = pixels[(y + i) * width + x + j];
          window.energy += part.energy;
          window.largest_term =
              part.largest_term > window.largest_term ? part.largest_term : window.largest_term;
        }
      }
      // One term is nothing to rely on: some filter's weight for it will happen to be near zero.
      if (!is_even(window.energy - window.largest_term, tile))
        (window.energy == 0 ? verdict.zero : verdict.direct) |= 1U << (y * columns.outputs + x);
    }
  }
  return verdict;
}

}  // namespace thaw::winograd
