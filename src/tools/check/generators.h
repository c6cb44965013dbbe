#pragma once

// The input generators of tf2onnx's manifests, bit for bit.

#include <string>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::tools {

std::vector<std::string> generator_names();

// Photographs come from `folder`. Where one is missing, a built-in picture stands in and `notes` is told.
Tensor generate(const std::string& name, const Shape& shape, const std::string& folder,
                std::vector<std::string>& notes);

}  // namespace thaw::tools
