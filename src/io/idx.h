#pragma once

// The format of MNIST: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.

#include <string>

#include "thaw/tensor.h"

namespace thaw::io {

// Gzipped or not, whatever its name says.
Tensor read_idx(const std::string& path);

}  // namespace thaw::io
