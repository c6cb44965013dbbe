#pragma once

// The masked CRC-32C of TensorFlow's tables, checkpoints and records.

#include <cstdint>
#include <string_view>

namespace thaw::io {

class Checksum {
 public:
  Checksum& add(std::string_view bytes);
  uint32_t masked() const;
  bool matches(uint32_t stored) const;

 private:
  uint32_t state_ = ~0u;
};

}  // namespace thaw::io
