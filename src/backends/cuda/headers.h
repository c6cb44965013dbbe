#pragma once

// The kernels' templates, as text for NVRTC.

#include <span>

namespace thaw::cuda {

struct Header {
  const char* name;
  const char* text;
};

// The files of kernels/. CMake writes the definition.
std::span<const Header> kernel_headers();

}  // namespace thaw::cuda
