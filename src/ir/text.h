#pragma once

// Ops, types and tensors as text.

#include <span>
#include <string>

#include "ir/graph.h"

namespace thaw::ir {

// The op's name and attributes: "reduce sum axes=[1,2]". A constant's elements are left out.
std::string to_string(const Op& op);

// The first few elements: "3", "[1 2 3 ...]".
std::string summarize(const Tensor& tensor);

// "float32[2], int32[]".
std::string to_string(std::span<const Type> types);

}  // namespace thaw::ir
