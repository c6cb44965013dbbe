#pragma once

// A trie in the layout of the library Darts-clone. A node is a position in an array of words, each of which
// has its node's label and the number that its children's labels are XORed with.

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace thaw::host_ops {

class DoubleArray {
 public:
  explicit DoubleArray(std::string_view bytes) : bytes_(bytes) {}

  // Moves to a child, if there is one.
  bool step(uint32_t& node, char label) const {
    const uint32_t child = base(node) ^ static_cast<uint8_t>(label);
    if ((word(child) & 0x800000FF) != static_cast<uint8_t>(label) || label == 0) return false;
    node = child;
    return true;
  }

  std::optional<uint32_t> value(uint32_t node) const {
    if ((word(node) & 0x100) == 0) return {};
    return word(base(node)) & 0x7FFFFFFF;
  }

  std::optional<uint32_t> find(std::string_view key) const {
    uint32_t node = 0;
    return std::ranges::all_of(key, [&](char label) { return step(node, label); }) ? value(node)
                                                                                   : std::nullopt;
  }

  // Whether no walk can leave the array, or find a value that is not below the limit.
  bool is_sound(size_t value_limit) const {
    const size_t size = bytes_.size() / sizeof(uint32_t);
    for (uint32_t node = 0; node < size; ++node) {
      const bool holds_value = node > 0 && word(node) >> 31 != 0;
      if (!holds_value && ((base(node) | 0xFF) >= size || value(node).value_or(0) >= value_limit))
        return false;
    }
    return size > 0;
  }

 private:
  uint32_t base(uint32_t node) const { return node ^ (word(node) >> 10 << (word(node) & 0x200 ? 8 : 0)); }

  uint32_t word(uint32_t node) const {
    uint32_t bits = 0;
    if (node >= bytes_.size() / sizeof bits) fail("the tokenizer's model is damaged");
    std::memcpy(&bits, bytes_.data() + node * sizeof bits, sizeof bits);
    return bits;
  }

  std::string_view bytes_;
};

}  // namespace thaw::host_ops
