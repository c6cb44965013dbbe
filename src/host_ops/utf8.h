#pragma once

// Reading and writing UTF-8 one character at a time.

#include <cstdint>
#include <string>
#include <string_view>

namespace thaw::host_ops {

inline constexpr int32_t kNoCharacter = -1;

// Consumes one character or, as Unicode recommends, the longest start of one that turns out to be broken.
int32_t take_utf8(std::string_view& rest);

void append_utf8(int32_t character, std::string& text);

}  // namespace thaw::host_ops
