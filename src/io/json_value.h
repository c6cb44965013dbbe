#pragma once

// JSON's numbers, strings, booleans and nested lists of them, as tensors.

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "thaw/tensor.h"

namespace thaw::io {

// Numbers get `dtype` if nothing is lost, or without one int32 or float32. Strings and booleans stay as they
// are.
Tensor from_json(const nlohmann::json& literal, std::optional<DType> dtype);

}  // namespace thaw::io
