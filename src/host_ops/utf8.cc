#include "host_ops/utf8.h"

#include <unistr.h>

#include <algorithm>

namespace thaw::host_ops {

int32_t take_utf8(std::string_view& rest) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(rest.data());
  ucs4_t character = 0;
  if (const int size = u8_mbtoucr(&character, bytes, std::min<size_t>(rest.size(), 4)); size > 0) {
    rest.remove_prefix(size);
    return static_cast<int32_t>(character);
  }
  constexpr int kIncomplete = -2;
  size_t size = 1;
  while (size < rest.size() && u8_mbtoucr(&character, bytes, size + 1) == kIncomplete) ++size;
  rest.remove_prefix(size);
  return kNoCharacter;
}

void append_utf8(int32_t character, std::string& text) {
  uint8_t bytes[4];
  text.append(bytes, bytes + std::max(0, u8_uctomb(bytes, character, sizeof bytes)));
}

}  // namespace thaw::host_ops
