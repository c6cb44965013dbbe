#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// The processor's float32 arithmetic with subnormals flushed, on bit patterns. All NaNs become one.
namespace thaw::board::flushed {

inline float value(uint32_t bits) {
  const float number = std::bit_cast<float>(bits);
  return std::fpclassify(number) == FP_SUBNORMAL ? std::copysign(0.0f, number) : number;
}

inline uint32_t bits(float number) {
  return std::isnan(number) ? 0x7FC00000 : std::bit_cast<uint32_t>(value(std::bit_cast<uint32_t>(number)));
}

inline uint32_t add(uint32_t a, uint32_t b) { return bits(value(a) + value(b)); }

inline uint32_t multiply(uint32_t a, uint32_t b) {
  // A product is flushed if it is too small once rounded to 24 bits. Scaled up, a small one keeps them all.
  const double exact = double{value(a)} * value(b);
  const float scaled = static_cast<float>(exact * 0x1p64);
  if (std::abs(scaled) < std::numeric_limits<float>::min() * 0x1p64f)
    return bits(std::copysign(0.0f, scaled));
  return bits(value(a) * value(b));
}

}  // namespace thaw::board::flushed
