#pragma once

// The limits past which a model is refused.

#include <cstdint>

namespace thaw {

// TensorFlow's own limit.
inline constexpr int kMaxRank = 254;

// Of function calls, loops and branches together.
inline constexpr int kMaxNesting = 128;

// A tensor may take as many bytes as the machine has memory.
int64_t max_tensor_bytes();

}  // namespace thaw
