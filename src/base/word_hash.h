#pragma once

// Hashing integers for a map that takes a hash's low bits. Ids often differ only in their high ones.

#include <cstddef>
#include <cstdint>

namespace thaw {

struct WordHash {
  size_t operator()(uint64_t word) const {
    const __uint128_t product = __uint128_t{word} * 0x9E3779B97F4A7C15;
    return static_cast<size_t>(product ^ product >> 64);
  }
};

}  // namespace thaw
