// Convolution is linear and the same everywhere. So if the image is cut into tiles, and these are added up
// with a different weight for each position, the convolution of that one tile is the same weighted sum of the
// answer's tiles.

#include "backends/fpga/audit.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

namespace thaw::fpga {
namespace {

constexpr int64_t kTileSide = 28, kPatchSide = kTileSide + kFilterSide - 1;  // Outputs, and their pixels.
constexpr int64_t kTilesAcross = kOutputSide / kTileSide, kTileCount = kTilesAcross * kTilesAcross;
static_assert(kTilesAcross * kTileSide == kOutputSide);

// The most that a board is off by, for terms whose magnitudes add up to `magnitude`. A tree of float32 adders
// rounds each term six times. The older boards round less, but cut each term off at 2^-31.
double rounding_of(double magnitude) { return 0x1p-21 * magnitude + kTaps * 0x1p-30; }

template <int64_t kSide>
using Square = std::array<std::array<double, kSide>, kSide>;
using Filter = Square<kFilterSide>;
using Patch = Square<kPatchSide>;
using Tile = Square<kTileSide>;

template <int64_t kSide>
Square<kSide> read_square(const uint32_t* first, int64_t stride) {
  Square<kSide> square;
  for (int64_t y = 0; y < kSide; ++y) {
    for (int64_t x = 0; x < kSide; ++x) square[y][x] = std::bit_cast<float>(first[y * stride + x]);
  }
  return square;
}

template <class Square>
void add_weighted(Square& total, const Square& part, double weight) {
  for (size_t y = 0; y < total.size(); ++y) {
    for (size_t x = 0; x < total.size(); ++x) total[y][x] += weight * part[y][x];
  }
}

// `accepts` is given each answer, the right sum, and the sum of its terms' magnitudes.
template <class Predicate>
bool all_windows(const Filter& filter, const Patch& patch, const Tile& answers, Predicate accepts) {
  for (int64_t y = 0; y < kTileSide; ++y) {
    for (int64_t x = 0; x < kTileSide; ++x) {
      double sum = 0, magnitude = 0;
      for (int64_t i = 0; i < kFilterSide; ++i) {
        for (int64_t j = 0; j < kFilterSide; ++j) {
          const double term = filter[i][j] * patch[y + i][x + j];
          sum += term;
          magnitude += std::abs(term);
        }
      }
      if (!accepts(answers[y][x], sum, magnitude)) return false;
    }
  }
  return true;
}

bool may_overflow(double magnitude) { return magnitude + rounding_of(magnitude) >= FLT_MAX; }

bool is_right(double answer, double sum, double magnitude) {
  return std::abs(answer - sum) <= rounding_of(magnitude) ||
         (may_overflow(magnitude) && !std::isfinite(answer));
}

struct Range {
  double largest;     // Of the magnitudes.
  bool hides_detail;  // Whether much of the patch, or all its variation, is faint beside that.
};

Range range_of(const Patch& patch) {
  double low = patch[0][0], high = low;
  for (const auto& row : patch) {
    for (const double pixel : row) {
      low = std::min(low, pixel);
      high = std::max(high, pixel);
    }
  }
  const double largest = std::max(-low, high), faint = largest / 256;
  int nonzero = 0, bright = 0;
  for (const auto& row : patch) {
    for (const double pixel : row) {
      nonzero += pixel != 0;
      bright += std::abs(pixel) > faint;
    }
  }
  // Of normally distributed pixels, one in a hundred is faint.
  return {largest, 16 * (nonzero - bright) > nonzero || (low < high && high - low < faint)};
}

// All different, and between 1 and 2 in magnitude, so that no tile drowns another or cancels it.
double weight_of(int64_t tile) {
  return (tile % 2 == 0 ? 1 : -1) * (1 + static_cast<double>(tile * 37 % kTileCount) / kTileCount);
}

}  // namespace

bool is_convolution(std::span<const uint32_t> request, std::span<const uint32_t> reply) {
  const Filter filter = read_square<kFilterSide>(request.data(), kFilterSide);
  double gain = 0;
  for (const auto& row : filter) {
    for (const double tap : row) gain += std::abs(tap);
  }

  Patch pixel_total{};
  Tile answer_total{};
  double allowed = 0;
  for (int64_t tile = 0; tile < kTileCount; ++tile) {
    const int64_t y = tile / kTilesAcross * kTileSide, x = tile % kTilesAcross * kTileSide;
    const Patch patch = read_square<kPatchSide>(&request[request_position(y, x)], kImageSide);
    const Tile answers = read_square<kTileSide>(&reply[reply_position(y, x)], kImageSide);
    const Range range = range_of(patch);
    if (range.hides_detail || may_overflow(gain * range.largest)) {
      if (!all_windows(filter, patch, answers, is_right)) return false;
      continue;
    }
    // In units of the tile's own rounding, so that a dark tile counts as much as a bright one.
    const double weight = weight_of(tile) / rounding_of(gain * range.largest);
    add_weighted(pixel_total, patch, weight);
    add_weighted(answer_total, answers, weight);
    allowed += std::abs(weight_of(tile));
  }
  return all_windows(filter, pixel_total, answer_total,
                     [&](double answer, double sum, double) { return std::abs(answer - sum) <= allowed; });
}

}  // namespace thaw::fpga
