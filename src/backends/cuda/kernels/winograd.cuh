#pragma once

// Winograd's F(kTile, 3): the transforms on either side of (kTile + 2)^2 matrix products. Transformed arrays
// are [point, tile, channel] or [point, channel, filter].

#include "reduce.cuh"
#include "window.cuh"
#include "winograd_rule.h"

namespace rule = thaw::winograd;

// The three matrices, each with a row for each point, from Toom and Cook's construction. Points near 1 round
// several times less than the usual 0, +-1, +-2.
template <int kTile>
struct Transforms {
  static constexpr int kPoints = kTile + 2;
  float image[kPoints][kPoints] = {}, filter[kPoints][3] = {}, output[kPoints][kTile] = {};

  DEVICE constexpr Transforms() {
    const double inner = kTile == 2 ? 1 : 0.625, points[] = {0, inner, -inner, 1.5, -1.5};
    for (int j = 0; j < kPoints; ++j) {
      const bool is_infinite = j == kPoints - 1;
      double polynomial[kPoints] = {1}, scale = 1, power = 1;
      for (int other = 0; other < kPoints - 1; ++other) {
        if (other == j) continue;
        for (int i = kPoints - 1; i >= 0; --i)
          polynomial[i] = (i ? polynomial[i - 1] : 0) - points[other] * polynomial[i];
        if (!is_infinite) scale *= points[j] - points[other];
      }
      for (int i = 0; i < kPoints; ++i) {
        image[j][i] = polynomial[i];
        if (i < 3) filter[j][i] = is_infinite ? i == 2 : power / scale;
        if (i < kTile) output[j][i] = is_infinite ? i == kTile - 1 : power;
        if (!is_infinite) power *= points[j];
      }
    }
  }
};

// to = M * from * M', where M is weight(row, column).
template <int kTo, int kFrom, class Weight>
DEVICE void transform(float (&to)[kTo][kTo], const float (&from)[kFrom][kFrom], Weight weight) {
  float half[kTo][kFrom] = {};
  FOR(i, kTo)
    FOR(j, kFrom)
      FOR(k, kFrom)
        if (weight(i, k) != 0) half[i][j] = fma(weight(i, k), from[k][j], half[i][j]);
  FOR(i, kTo)
    FOR(j, kTo) {
      to[i][j] = 0;
      FOR(k, kFrom)
        if (weight(j, k) != 0) to[i][j] = fma(weight(j, k), half[i][k], to[i][j]);
    }
}

#define ENTRY_OF(matrix, row, column) \
  [](int i, int k) {                  \
    constexpr Transforms<kTile> all;  \
    return all.matrix[row][column];   \
  }

// The reducer of a pixel's channels.
struct PixelTerms {
  struct Total {
    float sum, largest;
    bool is_all_zero;
  };
  static DEVICE Total none() { return {0, 0, true}; }
  static DEVICE Total join(Total a, Total b) {
    return {a.sum + b.sum, op_max(a.largest, b.largest), a.is_all_zero && b.is_all_zero};
  }
};

// With kBackwards, W describes the gradient of a convolution as a convolution, whose filter is turned over.
template <class W, int kTile, bool kBackwards>
struct Winograd {
  using Y = typename W::Y;
  using X = typename W::X;
  static constexpr int kPoints = kTile + 2;
  static constexpr uint32 kTilesY = ceil_div(Y::kOutput, kTile), kTilesX = ceil_div(X::kOutput, kTile);
  static constexpr uint32 kTiles = W::kBatch * kTilesY * kTilesX, kPairs = W::kChannels * W::kFilters;

  static DEVICE uint32 weight_at(uint32 tap, uint32 channel, uint32 filter) {
    return kBackwards ? (8 - tap) * kPairs + filter * W::kChannels + channel
                      : tap * kPairs + channel * W::kFilters + filter;
  }

  // A task for each of kCount squares.
  template <uint32 kCount, int kSize, class Read, class Weight>
  static DEVICE void to_points(float* points, Read read, Weight weight) {
    await_inputs();
    if (this_task() >= kCount) return;
    float square[kSize][kSize], result[kPoints][kPoints];
    FOR(y, kSize)
      FOR(x, kSize) square[y][x] = read(y, x);
    transform(result, square, weight);
    FOR(p, kPoints * kPoints) points[p * kCount + this_task()] = result[p / kPoints][p % kPoints];
  }

  // This task's channel of a pixel of its tile.
  template <uint32 kHeight, uint32 kWidth, uint32 kChannels>
  static DEVICE Place element(int y, int x) {
    const auto tile = W::template point<1, kTilesY, kTilesX>(this_task() / kChannels);
    const uint32 row = tile.y * kTile + y, column = tile.x * kTile + x;
    return {((tile.image * kHeight + row) * kWidth + column) * kChannels + this_task() % kChannels,
            row < kHeight && column < kWidth};
  }
  static DEVICE Place output(int y, int x) { return element<Y::kOutput, X::kOutput, W::kFilters>(y, x); }
  static DEVICE float read(const float* elements, Place place) {
    return place.exists ? elements[place.number] : 0;
  }

  static DEVICE void transform_filter(float* points, const float* filter) {
    const uint32 i = this_task();
    to_points<kPairs, 3>(
        points, [&](int y, int x) { return filter[weight_at(3 * y + x, i / W::kFilters, i % W::kFilters)]; },
        ENTRY_OF(filter, i, k));
  }

  static DEVICE void transform_inputs(float* points, const float* images) {
    to_points<kTiles * W::kChannels, kPoints>(
        points,
        [&](int y, int x) {
          return read(images, element<Y::kInput, X::kInput, W::kChannels>(y - Y::kPad, x - X::kPad));
        },
        ENTRY_OF(image, i, k));
  }

  template <class Lines>
  static DEVICE void weigh_channels(float* gains, const float* filter) {
    reduce<reduce_sum<float>, Lines, 1>(
        [&](uint32 channel, uint32 at) {
          const float weight = filter[weight_at(at / W::kFilters, channel, at % W::kFilters)];
          return weight * weight;
        },
        [&](uint32 channel, uint32, float squares) { gains[channel] = rule::gain(squares); });
  }

  template <class Lines>
  static DEVICE void weigh_pixels(float* pixels, const float* images, const float* gains) {
    constexpr int kLanes = W::kChannels / Lines::kLength;
    reduce<PixelTerms, Lines, 1>(
        [&](uint32 pixel, uint32 at) {
          const Vec<float, kLanes> x = lanes_at<kLanes>(images, pixel * W::kChannels + at * kLanes),
                                   gain = lanes_at<kLanes>(gains, at * kLanes);
          LET(float, terms, gain[l] * x[l] * x[l]);
          PixelTerms::Total total = PixelTerms::none();
          FOR(l, kLanes) total = PixelTerms::join(total, {terms[l], terms[l], x[l] == 0});
          return total;
        },
        [&](uint32 pixel, uint32, PixelTerms::Total total) {
          reinterpret_cast<rule::Pixel*>(pixels)[pixel] =
              rule::pixel(total.sum, total.largest, total.is_all_zero);
        });
  }

  static DEVICE void judge_tiles(float* verdicts, const float* pixels) {
    await_inputs();
    if (this_task() >= kTiles) return;
    rule::Pixel tile[kPoints * kPoints] = {};
    FOR(p, kPoints * kPoints) {
      const Place pixel = element<Y::kInput, X::kInput, 1>(p / kPoints - Y::kPad, p % kPoints - X::kPad);
      if (pixel.exists) tile[p] = reinterpret_cast<const rule::Pixel*>(pixels)[pixel.number];
    }
    reinterpret_cast<rule::Verdict*>(verdicts)[this_task()] = rule::judge_tile(tile, {kTile, 3}, {kTile, 3});
  }

  static RARELY_CALLED float directly(const float* images, const float* filter, uint32 i) {
    float sum = 0;
    NO_UNROLL
    for (uint32 tap = 0; tap < 9; ++tap) {
      const Place pixel = W::source(i / W::kFilters, tap);
      if (kBackwards && !pixel.exists) continue;
      for (uint32 channel = 0; channel < W::kChannels; ++channel) {
        const float x = read(images, {pixel.number * W::kChannels + channel, pixel.exists});
        sum = fma(x, filter[weight_at(tap, channel, i % W::kFilters)], sum);
      }
    }
    return sum;
  }

  template <class Kernel>
  static DEVICE void finish(const Kernel& kernel, const float* points, const float* verdicts,
                            const float* images, const float* filter) {
    constexpr uint32 kCount = kTiles * W::kFilters;
    await_inputs();
    if (this_task() >= kCount) return;
    float sums[kPoints][kPoints], square[kTile][kTile];
    FOR(p, kPoints * kPoints) sums[p / kPoints][p % kPoints] = points[p * kCount + this_task()];
    const auto [direct, zero] = reinterpret_cast<const rule::Verdict*>(verdicts)[this_task() / W::kFilters];
    transform(square, sums, ENTRY_OF(output, k, i));
    if (direct | zero) {
      FOR(y, kTile)
        FOR(x, kTile) {
          const uint32 own = 1U << (y * kTile + x);
          if (zero & own) square[y][x] = 0;
          if (direct & own && output(y, x).exists)
            square[y][x] = directly(images, filter, output(y, x).number);
        }
    }
    typename Kernel::Results results[kTile][kTile];
    FOR(y, kTile)
      FOR(x, kTile) {
        results[y][x] =
            kernel.compute((output(y, x).exists ? output(y, x) : output(0, 0)).number, &square[y][x]);
      }
    FOR(y, kTile)
      FOR(x, kTile)
        if (output(y, x).exists) kernel.store(output(y, x).number, results[y][x]);
  }
};
