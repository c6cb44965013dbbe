// Winograd's transforms, derived at compile time from their interpolation points.
//
// The points are 0, infinity, and pairs +p and -p. Each pair shares its even and odd partial sums, so the
// six-point input transform takes twelve FMAs. Values come in the order 0, +p0, -p0, +p1, ..., infinity.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include <array>
#include <numbers>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

template <int kPoints>
struct Basis {
  static constexpr int kPairs = kPoints / 2 - 1;

  // Reciprocal points keep the matrices' entries near 1, and with them the rounding error.
  static constexpr double point(int pair) {
    constexpr double kSix[] = {1 / std::numbers::sqrt2, std::numbers::sqrt2};
    constexpr double kEight[] = {1, 0.5, 2};
    return kPoints == 6 ? kSix[pair] : kEight[pair];
  }

  // The product of (y - p * p) over all pairs but one, lowest power first.
  static constexpr std::array<double, kPairs + 1> polynomial(int without) {
    std::array<double, kPairs + 1> result{1};
    for (int pair = 0; pair < kPairs; ++pair) {
      if (pair == without) continue;
      for (int i = kPairs; i >= 0; --i)
        result[i] = (i > 0 ? result[i - 1] : 0) - result[i] * point(pair) * point(pair);
    }
    return result;
  }

  float product[kPairs + 1][kPairs + 1];  // By the pair left out; the last row leaves out none.
  float power[kPairs][kPoints];
  float filter[kPairs][kPoints];  // Powers, over the Lagrange denominator.
  float filter_at_zero;

  constexpr Basis() : product(), power(), filter(), filter_at_zero(1 / polynomial(kPairs)[0]) {
    for (int pair = 0; pair <= kPairs; ++pair) {
      for (int i = 0; i <= kPairs; ++i) product[pair][i] = polynomial(pair)[i];
    }
    for (int pair = 0; pair < kPairs; ++pair) {
      const double square = point(pair) * point(pair);
      double denominator = 2 * square;
      for (int other = 0; other < kPairs; ++other) {
        if (other != pair) denominator *= square - point(other) * point(other);
      }
      double value = 1;
      for (int i = 0; i < kPoints; ++i, value *= point(pair)) {
        power[pair][i] = value;
        filter[pair][i] = value / denominator;
      }
    }
  }
};

template <int kPoints>
constexpr Basis<kPoints> kBasis;

// The monic polynomial of the given degree, with every second value in place of its powers.
template <int kDegree>
HWY_INLINE V combine(const float* coefficients, const V* values) {
  V sum = values[2 * kDegree];
  THAW_UNROLL for (int i = 0; i < kDegree; ++i) sum = hn::MulAdd(splat(coefficients[i]), values[2 * i], sum);
  return sum;
}

template <int kPoints>
HWY_INLINE void input_to_points(const V* in, V* out) {
  if constexpr (kPoints == 1) {
    out[0] = in[0];
  } else {
    constexpr auto& basis = kBasis<kPoints>;
    constexpr int kPairs = Basis<kPoints>::kPairs;
    out[0] = combine<kPairs>(basis.product[kPairs], in);
    out[kPoints - 1] = combine<kPairs>(basis.product[kPairs], in + 1);
    THAW_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const V even = combine<kPairs - 1>(basis.product[pair], in + 2);
      const V odd = combine<kPairs - 1>(basis.product[pair], in + 1);
      out[2 * pair + 1] = hn::MulAdd(splat(basis.power[pair][1]), odd, even);
      out[2 * pair + 2] = hn::NegMulAdd(splat(basis.power[pair][1]), odd, even);
    }
  }
}

template <int kPoints, int kTaps>
HWY_INLINE void filter_to_points(const V* in, V* out) {
  out[kPoints - 1] = in[kTaps - 1];
  if constexpr (kPoints > 1) {
    constexpr auto& basis = kBasis<kPoints>;
    out[0] = hn::Mul(splat(basis.filter_at_zero), in[0]);
    THAW_UNROLL for (int pair = 0; pair < Basis<kPoints>::kPairs; ++pair) {
      V parts[] = {hn::Zero(d), hn::Zero(d)};
      THAW_UNROLL for (int i = 0; i < kTaps; ++i) {
        parts[i % 2] = hn::MulAdd(splat(basis.filter[pair][i]), in[i], parts[i % 2]);
      }
      out[2 * pair + 1] = hn::Add(parts[0], parts[1]);
      out[2 * pair + 2] = hn::Sub(parts[0], parts[1]);
    }
  }
}

template <int kPoints, int kOutputs>
HWY_INLINE void points_to_output(const V* in, V* out) {
  out[0] = in[0];
  if constexpr (kPoints > 1) {
    out[kOutputs - 1] = in[kPoints - 1];
    THAW_UNROLL for (int pair = 0; pair < Basis<kPoints>::kPairs; ++pair) {
      const V parts[] = {hn::Add(in[2 * pair + 1], in[2 * pair + 2]),
                         hn::Sub(in[2 * pair + 1], in[2 * pair + 2])};
      THAW_UNROLL for (int i = 0; i < kOutputs; ++i) {
        const V weight = splat(kBasis<kPoints>.power[pair][i]);
        const bool first = pair == 0 && i > 0 && i < kOutputs - 1;
        out[i] = first ? hn::Mul(weight, parts[i % 2]) : hn::MulAdd(weight, parts[i % 2], out[i]);
      }
    }
  }
}

// The adjoint of points_to_output.
template <int kPoints, int kOutputs>
HWY_INLINE void output_to_points(const V* in, V* out) {
  out[0] = in[0];
  out[kPoints - 1] = in[kOutputs - 1];
  if constexpr (kPoints > 1) {
    THAW_UNROLL for (int pair = 0; pair < Basis<kPoints>::kPairs; ++pair) {
      V parts[] = {in[0], hn::Zero(d)};
      THAW_UNROLL for (int i = 1; i < kOutputs; ++i) {
        parts[i % 2] = hn::MulAdd(splat(kBasis<kPoints>.power[pair][i]), in[i], parts[i % 2]);
      }
      out[2 * pair + 1] = hn::Add(parts[0], parts[1]);
      out[2 * pair + 2] = hn::Sub(parts[0], parts[1]);
    }
  }
}

// The adjoint of filter_to_points.
template <int kPoints, int kTaps>
HWY_INLINE void points_to_filter(const V* in, V* out) {
  THAW_UNROLL for (int i = 0; i < kTaps; ++i) out[i] = i + 1 == kTaps ? in[kPoints - 1] : hn::Zero(d);
  if constexpr (kPoints > 1) {
    constexpr auto& basis = kBasis<kPoints>;
    out[0] = hn::Mul(splat(basis.filter_at_zero), in[0]);
    THAW_UNROLL for (int pair = 0; pair < Basis<kPoints>::kPairs; ++pair) {
      const V parts[] = {hn::Add(in[2 * pair + 1], in[2 * pair + 2]),
                         hn::Sub(in[2 * pair + 1], in[2 * pair + 2])};
      THAW_UNROLL for (int i = 0; i < kTaps; ++i) {
        out[i] = hn::MulAdd(splat(basis.filter[pair][i]), parts[i % 2], out[i]);
      }
    }
  }
}

// From a tile's inputs, or from the gradients of its outputs, which are fewer.
template <int kPoints, int kCount>
HWY_INLINE void to_points(const V* in, V* out) {
  if constexpr (kCount == kPoints) {
    input_to_points<kPoints>(in, out);
  } else {
    output_to_points<kPoints, kCount>(in, out);
  }
}

HWY_INLINE float sum_of(V lanes) { return hn::GetLane(hn::SumOfLanes(d, lanes)); }

class Energy {
 public:
  HWY_INLINE Energy() : terms_(hn::Zero(d)), largest_(hn::Zero(d)), bits_(hn::Zero(d)) {}

  HWY_INLINE void add(V x, V gain) {
    const V term = hn::Mul(hn::Mul(gain, x), x);
    terms_ = hn::Add(terms_, term);
    largest_ = hn::Max(largest_, term);
    bits_ = hn::Or(bits_, x);
  }
  HWY_INLINE winograd::Pixel total() const {
    return winograd::pixel(sum_of(terms_), hn::GetLane(hn::MaxOfLanes(d, largest_)),
                           hn::AllTrue(d, hn::Eq(bits_, hn::Zero(d))));
  }

 private:
  V terms_, largest_, bits_;
};

// The padding, where `x` is null, has no energy unless a gain is infinite.
HWY_NOINLINE winograd::Pixel pixel_energy(const float* x, const float* gains, int64_t channels) {
  Energy energy;
  for_each_vector(channels, [&](auto lanes, int64_t c) THAW_INLINE_LAMBDA {
    energy.add(x ? lanes.load(x + c) : hn::Zero(d), lanes.load(gains + c));
  });
  return energy.total();
}

float matrix_energy(const float* x, int64_t rows, int64_t stride, int64_t columns) {
  Energy energy;
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    for_each_vector(
        columns, [&](auto lanes, int64_t c) THAW_INLINE_LAMBDA { energy.add(lanes.load(x + c), splat(1)); });
  }
  return energy.total().energy;
}

// Each transform goes down the columns and then along the rows.
template <int kRows, int kFilterRows, int kColumns, int kFilterColumns>
struct Transform {
  static constexpr int kHeight = kRows + kFilterRows - 1;
  static constexpr int kWidth = kColumns + kFilterColumns - 1;

  static void filter(const float* taps, int64_t tap_stride, int64_t count, float* out, int64_t point_stride) {
    for (int64_t c = 0; c < count; c += kLanes) {
      const Part lanes(count - c);
      V half[kHeight][kFilterColumns];
      for (int x = 0; x < kFilterColumns; ++x) {
        V column[kFilterRows], points[kHeight];
        THAW_UNROLL for (int y = 0; y < kFilterRows; ++y) {
          column[y] = lanes.load(taps + (y * kFilterColumns + x) * tap_stride + c);
        }
        filter_to_points<kHeight, kFilterRows>(column, points);
        THAW_UNROLL for (int y = 0; y < kHeight; ++y) half[y][x] = points[y];
      }
      for (int y = 0; y < kHeight; ++y) {
        V points[kWidth];
        filter_to_points<kWidth, kFilterColumns>(half[y], points);
        THAW_UNROLL for (int x = 0; x < kWidth; ++x)
            hn::Store(points[x], d, out + (y * kWidth + x) * point_stride + c);
      }
    }
  }

  static void gather_filter(const float* points, int64_t point_stride, int64_t count, float* taps,
                            int64_t tap_stride) {
    for (int64_t c = 0; c < count; c += kLanes) {
      V half[kFilterRows][kWidth];
      for (int x = 0; x < kWidth; ++x) {
        V column[kHeight], values[kFilterRows];
        for (int y = 0; y < kHeight; ++y)
          column[y] = hn::Load(d, points + (y * kWidth + x) * point_stride + c);
        points_to_filter<kHeight, kFilterRows>(column, values);
        for (int y = 0; y < kFilterRows; ++y) half[y][x] = values[y];
      }
      for (int y = 0; y < kFilterRows; ++y) {
        V values[kFilterColumns];
        points_to_filter<kWidth, kFilterColumns>(half[y], values);
        for (int x = 0; x < kFilterColumns; ++x)
          Part(count - c).store(values[x], taps + (y * kFilterColumns + x) * tap_stride + c);
      }
    }
  }

  // One vector of channels. Returns at least the sum of the squares of its inputs, even if they underflow.
  template <int kTileRows, int kTileColumns>
  static HWY_INLINE V transform_vector(const WinogradTile& tile, int64_t c, const Part& lanes, float* out,
                                       int64_t point_stride) {
    V half[kHeight][kTileColumns];
    V squares = splat(1e-36F);
    for (int x = 0; x < kTileColumns; ++x) {
      const bool inside = x >= tile.first_column && x < tile.end_column;
      int64_t at = (x - tile.first_column) * tile.pixel_stride - tile.first_row * tile.row_stride + c;
      V column[kTileRows], points[kHeight];
      THAW_UNROLL for (int y = 0; y < kTileRows; ++y, at = opaque(at + tile.row_stride)) {
        column[y] =
            inside && y >= tile.first_row && y < tile.end_row ? lanes.load(tile.origin + at) : hn::Zero(d);
      }
      V part = hn::Mul(column[0], column[0]);
      THAW_UNROLL for (int y = 1; y < kTileRows; ++y) part = hn::MulAdd(column[y], column[y], part);
      squares = hn::Add(squares, part);
      to_points<kHeight, kTileRows>(column, points);
      THAW_UNROLL for (int y = 0; y < kHeight; ++y) half[y][x] = points[y];
    }
    float* to = out + c;
    for (int y = 0; y < kHeight; ++y) {
      V points[kWidth];
      to_points<kWidth, kTileColumns>(half[y], points);
      THAW_UNROLL for (int x = 0; x < kWidth; ++x, to = opaque(to + point_stride))
          hn::Store(points[x], d, to);
    }
    return squares;
  }

  template <int kTileRows, int kTileColumns>
  static void input(const WinogradTile& tile_in_memory, int64_t channels, float* out, int64_t point_stride) {
    const WinogradTile tile = tile_in_memory;
    for (int64_t c = 0; c < channels; c += kLanes)
      transform_vector<kTileRows, kTileColumns>(tile, c, Part(channels - c), out, point_stride);
  }

  // At most the energy of any window without its largest term, from a few pixels that pass nearly all tiles.
  // Along an axis, the middle of the first window lies in every window up to there, and the pixel after the
  // first window in all the others. So do their next neighbours, and one of the two lacks the largest term.
  static HWY_INLINE float least_energy(const WinogradTile& tile, int64_t channels, const float* gains,
                                       WinogradPatch outputs) {
    constexpr int kTop = kFilterRows / 2, kLeft = kFilterColumns / 2;
    constexpr int kAcross = kColumns > kLeft + 1 ? 2 : 1, kPairs = (kRows > kTop + 1 ? 2 : 1) * kAcross;
    constexpr bool kSideBySide = kFilterColumns > 1;
    const int ys[] = {kTop, outputs.rows > kTop + 1 ? kFilterRows : kTop};
    const int xs[] = {kLeft, outputs.columns > kLeft + 1 ? kFilterColumns : kLeft};
    const float* const first = tile.at(kTop, kLeft);
    if (!first || !tile.at(ys[1] + !kSideBySide, xs[1] + kSideBySide)) return 0;

    const float* pixels[2 * kPairs];
    V energies[2 * kPairs];
    THAW_UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
      pixels[i] = first + (ys[i / 2 / kAcross] - kTop) * tile.row_stride +
                  (xs[i / 2 % kAcross] - kLeft) * tile.pixel_stride +
                  i % 2 * (kSideBySide ? tile.pixel_stride : tile.row_stride);
      energies[i] = hn::Zero(d);
    }
    for_each_vector(channels, [&](auto lanes, int64_t c) THAW_INLINE_LAMBDA {
      const V gain = lanes.load(gains + c);
      THAW_UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
        const V x = lanes.load(pixels[i] + c);
        energies[i] = hn::MulAdd(hn::Mul(gain, x), x, energies[i]);
      }
    });
    V least = hn::SumOfLanes(d, energies[0]);
    THAW_UNROLL for (int i = 1; i < 2 * kPairs; ++i) least = hn::Min(least, hn::SumOfLanes(d, energies[i]));
    return hn::GetLane(least);
  }

  static winograd::Verdict input_and_judge(const WinogradTile& tile_in_memory, int64_t channels, float* out,
                                           int64_t point_stride, const float* gains, WinogradPatch outputs) {
    const WinogradTile tile = tile_in_memory;
    V squares = hn::Zero(d);
    for (int64_t c = 0; c < channels; c += kLanes) {
      const Part lanes(channels - c);
      squares = hn::MulAdd(transform_vector<kHeight, kWidth>(tile, c, lanes, out, point_stride),
                           lanes.load(gains + c), squares);
    }
    if (winograd::is_even(least_energy(tile, channels, gains, outputs), sum_of(squares))) return {};

    winograd::Pixel pixels[kHeight * kWidth];
    for (int y = 0; y < kHeight; ++y) {
      for (int x = 0; x < kWidth; ++x) pixels[y * kWidth + x] = pixel_energy(tile.at(y, x), gains, channels);
    }
    return winograd::judge_tile(pixels, {kRows, kFilterRows}, {kColumns, kFilterColumns});
  }

  static void output(const float* sums, int64_t point_stride, int64_t channels, const Store& store,
                     WinogradPatch patch) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      V half[kRows][kWidth];
      for (int x = 0; x < kWidth; ++x) {
        V column[kHeight], values[kRows];
        const float* from = sums + x * point_stride + c;
        THAW_UNROLL for (int y = 0; y < kHeight; ++y, from = opaque(from + kWidth * point_stride)) column[y] =
            hn::Load(d, from);
        points_to_output<kHeight, kRows>(column, values);
        THAW_UNROLL for (int y = 0; y < kRows; ++y) half[y][x] = values[y];
      }
      const Part lanes(channels - c);
      THAW_UNROLL for (int y = 0; y < kRows; ++y) {
        if (y >= patch.rows) break;
        V pixels[kColumns];
        points_to_output<kWidth, kColumns>(half[y], pixels);
        store_pixels<kColumns>(pixels, patch.columns, store, y * patch.row_step, patch.column_step, c, lanes);
      }
    }
  }

  static constexpr WinogradKernels kKernels = {{kRows, kFilterRows},
                                               {kColumns, kFilterColumns},
                                               filter,
                                               input<kHeight, kWidth>,
                                               input_and_judge,
                                               output,
                                               input<kRows, kColumns>,
                                               gather_filter};
};

// More than eight points would lose too much precision in float32, and so would eight along both axes.
constexpr WinogradKernels kTransforms[] = {
    Transform<4, 3, 4, 3>::kKernels, Transform<2, 3, 2, 3>::kKernels, Transform<2, 3, 4, 3>::kKernels,
    Transform<1, 1, 4, 3>::kKernels, Transform<4, 3, 1, 1>::kKernels, Transform<2, 5, 2, 5>::kKernels,
    Transform<1, 1, 2, 7>::kKernels, Transform<2, 7, 1, 1>::kKernels,
};

}  // namespace

std::span<const WinogradKernels> get_winograd() { return kTransforms; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

std::span<const WinogradKernels> winograd_kernels() { return THAW_DISPATCH(get_winograd)(); }

float energy_of(const float* x, int64_t rows, int64_t stride, int64_t columns) {
  return THAW_DISPATCH(matrix_energy)(x, rows, stride, columns);
}

}  // namespace thaw::cpu
#endif
