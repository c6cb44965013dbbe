#include "reference/resample.h"

#include <cmath>

#include "base/memory_limit.h"

namespace thaw::reference {

// In float32 and in TensorFlow's order of operations, because its rounding decides which pixel is nearest.
std::vector<ResampleTap> resample_taps(const ir::Resample& op, int64_t input, int64_t output) {
  const bool corners = op.grid == ir::Resample::Grid::AlignCorners,
             half = op.grid == ir::Resample::Grid::HalfPixel;
  const int64_t ends = corners && output > 1;
  const float scale = static_cast<float>(input - ends) / static_cast<float>(output - ends);
  const auto pixel = [&](float place) {
    return std::clamp<int64_t>(static_cast<int64_t>(place), 0, input - 1);
  };
  claim_memory(static_cast<double>(output) * sizeof(ResampleTap));
  std::vector<ResampleTap> all;
  for (int64_t i = 0; i < output; ++i) {
    float place = (static_cast<float>(i) + (half ? 0.5f : 0.0f)) * scale;
    if (op.method == ir::Resample::Method::Nearest) {
      place = corners ? std::round(place) : std::floor(place);
    } else if (half) {
      place -= 0.5f;
    }
    all.push_back({pixel(std::floor(place)), pixel(std::ceil(place)), place - std::floor(place)});
  }
  return all;
}

}  // namespace thaw::reference
