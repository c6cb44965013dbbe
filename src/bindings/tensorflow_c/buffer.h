#pragma once

// Between TF_Buffer and bytes.

#include <string_view>

#include "tensorflow/c/tf_buffer.h"

namespace thaw::tensorflow_c {

inline std::string_view view_of(const void* bytes, size_t length) {
  return {static_cast<const char*>(bytes), length};
}

// Empty for NULL.
inline std::string_view view_of(const TF_Buffer* buffer) {
  return buffer ? view_of(buffer->data, buffer->length) : "";
}

TF_Buffer buffer_with(std::string_view bytes);

}  // namespace thaw::tensorflow_c
