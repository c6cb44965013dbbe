#pragma once

#include <cstdint>
#include <string_view>

#include "board/core.h"

namespace thaw::board {

struct Module {
  std::string_view name;
  uint32_t id;
  int payload_words;
};

inline constexpr Module kConvolution = {"convolution", 0x4CD2E19C, 5 * 5 + 228 * 228};
inline constexpr Module kEcho = {"echo", 0xF218E0A2, 4};
inline constexpr Module kLargeEcho = {"large echo", 0x2CB31E7C, 1024};

// A request or a reply: the preamble, the ids, the payload and the checksum.
Words frame(uint32_t job_id, uint32_t module_id, const Words& payload);

// From the first word of a request to the last of its reply, on a link that moves one word each way in
// `cycles_per_word`. The values in the payload make no difference.
int64_t cycles_per_job(const Module& module, int cycles_per_word);

}  // namespace thaw::board
