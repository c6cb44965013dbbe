#pragma once

// Casting a float to an integer.

#include <cstdint>
#include <limits>
#include <type_traits>

namespace thaw {

// C++ leaves NaN and out-of-range values undefined. TensorFlow gets x86's answer, the lowest integer of the
// instruction's width, and so does Thaw on every processor.
template <class To, class From>
To truncate(From value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= 0x1p63 && value < 0x1p64) return static_cast<To>(value);
  }
  using Wide = std::conditional_t<sizeof(To) == 8 || std::is_same_v<To, uint32_t>, int64_t, int32_t>;
  constexpr auto kLowest = static_cast<From>(std::numeric_limits<Wide>::min());
  return static_cast<To>(static_cast<Wide>(value > kLowest && value < -kLowest ? value : kLowest));
}

}  // namespace thaw
