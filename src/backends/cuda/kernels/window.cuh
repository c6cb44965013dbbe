#pragma once

// Kernels that move a window over images, but for those that are matrix products.

#include "map.cuh"

template <int kInputOf, int kOutputOf, int kSizeOf, int kStrideOf, int kDilationOf, int kPadOf>
struct Axis {
  static constexpr int kInput = kInputOf, kOutput = kOutputOf, kSize = kSizeOf, kStride = kStrideOf;
  static constexpr int kDilation = kDilationOf, kPad = kPadOf;

  static DEVICE constexpr int source(int output, int tap) {
    return output * kStride - kPad + tap * kDilation;
  }
  static DEVICE bool holds(int source_position) {
    return (kPad == 0 && source(kOutput - 1, kSize - 1) < kInput) || uint32(source_position) < kInput;
  }
  // The output that has this tap on this input, or kOutput or more.
  static DEVICE uint32 target(int input, int tap) {
    const uint32 reach = input + kPad - tap * kDilation;
    return kInput == 1 && kOutput == 1 && kSize == 1 && kPad == 0     ? 0
           : reach <= (kOutput - 1) * kStride && reach % kStride == 0 ? reach / kStride
                                                                      : kOutput;
  }
};

// The number of an element or a pixel, unless that is padding.
struct Place {
  uint32 number;
  bool exists;
};

// Pixels are numbered through the batch.
template <uint32 kBatchOf, class AxisZ, class AxisY, class AxisX, uint32 kChannelsOf, uint32 kFiltersOf,
          uint32 kGroupsOf>
struct Window {
  using Z = AxisZ;
  using Y = AxisY;
  using X = AxisX;
  static constexpr uint32 kBatch = kBatchOf, kChannels = kChannelsOf, kFilters = kFiltersOf,
                          kGroups = kGroupsOf;
  static constexpr uint32 kGroupChannels = kChannels / kGroups, kGroupFilters = kFilters / kGroups;
  static constexpr uint32 kTaps = Z::kSize * Y::kSize * X::kSize;
  static constexpr uint32 kInputs = kBatch * Z::kInput * Y::kInput * X::kInput;
  static constexpr uint32 kOutputs = kBatch * Z::kOutput * Y::kOutput * X::kOutput;

  struct Point {
    uint32 image, z, y, x;
  };
  template <uint32 kZ, uint32 kY, uint32 kX>
  static DEVICE Point point(uint32 i) {
    return {i / (kZ * kY * kX), i / (kY * kX) % kZ, i / kX % kY, i % kX};
  }
  static DEVICE Point tap_point(uint32 tap) { return point<Z::kSize, Y::kSize, X::kSize>(tap); }
  static DEVICE uint32 input_pixel(uint32 image, uint32 z, uint32 y, uint32 x) {
    return ((image * Z::kInput + z) * Y::kInput + y) * X::kInput + x;
  }

  // A sum of two terms, so that a loop over either argument leaves the other's outside.
  static DEVICE Place source(uint32 output, uint32 tap) {
    const Point o = point<Z::kOutput, Y::kOutput, X::kOutput>(output), t = tap_point(tap);
    return {
        input_pixel(o.image, Z::source(o.z, 0), Y::source(o.y, 0), X::source(o.x, 0)) +
            input_pixel(0, t.z * Z::kDilation, t.y * Y::kDilation, t.x * X::kDilation),
        bool(Z::holds(Z::source(o.z, t.z)) & Y::holds(Y::source(o.y, t.y)) & X::holds(X::source(o.x, t.x)))};
  }

  static DEVICE Place target(uint32 input, uint32 tap) {
    const Point i = point<Z::kInput, Y::kInput, X::kInput>(input), t = tap_point(tap);
    const uint32 z = Z::target(i.z, t.z), y = Y::target(i.y, t.y), x = X::target(i.x, t.x);
    return {((i.image * Z::kOutput + z) * Y::kOutput + y) * X::kOutput + x,
            bool((z < Z::kOutput) & (y < Y::kOutput) & (x < X::kOutput))};
  }

  // Calls visit(tap, input pixel) for the taps that are not padding, in order, and counts them.
  template <class Visit>
  static DEVICE int for_each_tap(uint32 output, Visit visit) {
    constexpr uint32 kAtOnce = kTaps <= 9 ? kTaps : X::kSize <= 9 ? X::kSize : 1;
    int count = 0;
    for (uint32 first = 0; first < kTaps; first += kAtOnce) {
      FOR(j, kAtOnce) {
        const Place pixel = source(output, first + j);
        if (pixel.exists) visit(first + j, pixel.number);
        count += pixel.exists;
      }
    }
    return count;
  }
};

// Maxima start from the lowest finite number, as TensorFlow's do.
template <class T>
DEVICE Working<T> lowest_finite() {
  if constexpr (kIsSame<T, double>) return -0x1.fffffffffffffp1023;
  if constexpr (kIsFloat<T>) return kIsSame<T, float16> ? -65504 : -0x1.fffffep127F;
  return extreme<T>(false);
}

template <class T>
using PoolTotal = Either<kIsFloat<T> || sizeof(T) == 8, Working<T>, int64>;

enum class Pooling { sum, max, mean, dilate };

template <class W, Pooling kHow, class T, int kLanes, class Kernel>
DEVICE void pool(const Kernel& kernel) {
  using Total = PoolTotal<T>;
  map<kLanes, W::kOutputs * W::kChannels>(kernel, [&](uint32 i) {
    const uint32 channel = i % W::kChannels;
    LET(Total, totals, kHow == Pooling::max || kHow == Pooling::dilate ? lowest_finite<T>() : 0);
    const int count = W::for_each_tap(i / W::kChannels, [&](uint32 tap, uint32 pixel) {
      const Vec<T, kLanes> x = kernel.operand0(pixel * W::kChannels + channel);
      if constexpr (kHow == Pooling::dilate) {
        const Vec<T, kLanes> lift = kernel.operand1(tap * W::kChannels + channel);
        LET(Total, lifted, op_add<Total>(x[l], lift[l]));
        FOR(l, kLanes)
          if (lifted[l] > totals[l]) totals[l] = lifted[l];
      } else {
        FOR(l, kLanes)
          totals[l] = kHow == Pooling::max ? op_max<Total>(totals[l], x[l]) : op_add<Total>(totals[l], x[l]);
      }
    });
    if (kHow == Pooling::mean && (count > 0 || kIsFloat<T>))
      FOR(l, kLanes) totals[l] /= Total(count);
    return totals;
  });
}

// Each input gathers from the windows over it.
template <class W, Pooling kHow, class T, int kLanes, class Kernel>
DEVICE void pool_gradient(const Kernel& kernel) {
  using Total = Working<T>;
  map<kLanes, W::kInputs * W::kChannels>(kernel, [&](uint32 i) {
    const uint32 own = i / W::kChannels, channel = i % W::kChannels;
    LET(Total, totals, 0);
    for (uint32 tap = 0; tap < W::kTaps; ++tap) {
      const Place window = W::target(own, tap);
      if (!window.exists) continue;
      const Vec<T, kLanes> dy = kernel.operand1(window.number * W::kChannels + channel);
      LET(Total, best, 0);
      LET(int32, winner, -1);
      const int count = W::for_each_tap(window.number, [&](uint32, uint32 pixel) {
        if (kHow != Pooling::max) return;
        const Vec<T, kLanes> x = kernel.operand0(pixel * W::kChannels + channel);
        FOR(l, kLanes)
          if (winner[l] < 0 || best[l] < x[l]) best[l] = x[l], winner[l] = pixel;
      });
      FOR(l, kLanes)
        if (kHow != Pooling::max || winner[l] == own)
          totals[l] += dy[l] / Total(kHow == Pooling::mean ? count : 1);
    }
    return totals;
  });
}

// `rows` and `columns` hold each output's two neighbours, and the second one's weight.
template <class W, bool kLinear, int kLanes, class Kernel>
DEVICE void resample(const Kernel& kernel, const int32* rows, const int32* columns) {
  map<kLanes, W::kOutputs * W::kChannels>(kernel, [&](uint32 i) {
    const auto o = W::template point<1, W::Y::kOutput, W::X::kOutput>(i / W::kChannels);
    const Vec<int32, 4> y = lanes_at<4>(rows, 4 * o.y), x = lanes_at<4>(columns, 4 * o.x);
    const auto at = [&](int row, int column) {
      return kernel.operand0(W::input_pixel(o.image, 0, y[row], x[column]) * W::kChannels + i % W::kChannels);
    };
    if constexpr (kLinear) {
      const auto mix = [](Vec<float, kLanes> a, Vec<float, kLanes> b, int32 weight) {
        LET(float, mixed, a[l] + (b[l] - a[l]) * bit_cast<float>(weight));
        return mixed;
      };
      return mix(mix(at(0, 0), at(0, 1), x[2]), mix(at(1, 0), at(1, 1), x[2]), y[2]);
    } else {
      return at(0, 0);
    }
  });
}

// For filters that see few channels: depthwise and first layers. A thread computes kLanes filters for a strip
// of pixels along a row, which share most of their inputs.
template <class W, int kLanes, int kStrip, class Kernel, class T>
DEVICE void convolve_directly(const Kernel& kernel, const T* images, const T* filter) {
  using X = typename W::X;
  using Y = typename W::Y;
  using Z = typename W::Z;
  using Total = Wrapping<T>;
  constexpr uint32 kRuns = W::kFilters / kLanes, kStrips = ceil_div(X::kOutput, kStrip);
  constexpr int kSpan = X::source(kStrip - 1, X::kSize - 1) + X::kPad + 1;
  constexpr int kInputLanes = W::kGroupFilters == 1 ? kLanes : 1;
  constexpr uint32 kPasses = Z::kSize * Y::kSize * W::kGroupChannels, kAtOnce = kPasses <= 5 ? kPasses : 1;

  const uint32 first_filter = this_task() % kRuns * kLanes, strip = this_task() / kRuns;
  const auto o = W::template point<Z::kOutput, Y::kOutput, kStrips>(strip);
  await_inputs();
  if (o.image >= W::kBatch) return;

  Vec<Total, kLanes> sums[kStrip] = {};
  for (uint32 first = 0; first < kPasses; first += kAtOnce) {
    FOR(j, kAtOnce) {
      const uint32 row = (first + j) / W::kGroupChannels, channel = (first + j) % W::kGroupChannels;
      const int z = Z::source(o.z, row / Y::kSize), y = Y::source(o.y, row % Y::kSize);
      const int x = X::source(o.x * kStrip, 0);
      const uint32 start = W::input_pixel(o.image, z, y, x) * W::kChannels +
                           first_filter / W::kGroupFilters * W::kGroupChannels + channel;
      Vec<T, kInputLanes> inputs[kSpan] = {};
      FOR(at, kSpan) {
        if (Z::holds(z) && Y::holds(y) && uint32(x + at) < X::kInput)
          inputs[at] = lanes_at<kInputLanes>(images, start + at * W::kChannels);
      }
      FOR(tap, X::kSize) {
        const Vec<T, kLanes> weights = lanes_at<kLanes>(
            filter, ((row * X::kSize + tap) * W::kGroupChannels + channel) * W::kFilters + first_filter);
        FOR(at, kStrip)
          FOR(l, kLanes) {
            const T input = inputs[X::source(at, tap) + X::kPad][l % kInputLanes];
            sums[at][l] = multiply_add<Total>(input, weights[l], sums[at][l]);
          }
      }
    }
  }

  const auto place = [&](int at) {
    const uint32 x = least<uint32>(o.x * kStrip + at, X::kOutput - 1);
    return (strip / kStrips * X::kOutput + x) * W::kFilters + first_filter;
  };
  typename Kernel::Results results[kStrip];
  FOR(at, kStrip) results[at] = kernel.compute(place(at), sums[at]);
  FOR(at, kStrip)
    if (o.x * kStrip + at < X::kOutput) kernel.store(place(at), results[at]);
}
