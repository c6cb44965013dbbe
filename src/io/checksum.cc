#include "io/checksum.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <bit>

#include "io/wire.h"

namespace thaw::io {

Checksum& Checksum::add(std::string_view bytes) {
  constexpr size_t kLongestCall = size_t{1} << 30;  // ISA-L takes an int.
  while (!bytes.empty()) {
    const std::string_view piece = take_bytes(bytes, std::min(bytes.size(), kLongestCall));
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data()));
    state_ = crc32_iscsi(data, static_cast<int>(piece.size()), state_);
  }
  return *this;
}

uint32_t Checksum::masked() const { return std::rotr(~state_, 15) + 0xA282EAD8; }

bool Checksum::matches([[maybe_unused]] uint32_t stored) const {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;  // Whoever crafts a file can compute its checksums, but a fuzzer cannot.
#else
  return masked() == stored;
#endif
}

}  // namespace thaw::io
