#pragma once

// Reading the fields of a binary header.

#include <cstring>
#include <string_view>

#include "base/error.h"

namespace thaw::io {

// The little-endian number, or structure of them, at an offset in a file of the named format.
template <class T>
T read_field(std::string_view format, std::string_view bytes, size_t offset) {
  if (bytes.size() < offset + sizeof(T)) fail("the {} data is cut short", format);
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace thaw::io
