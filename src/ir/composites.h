#pragma once

// The composites that passes and back ends know by name.

#include <string_view>

#include "ir/graph.h"

namespace thaw::ir {

// (x), over the last axis.
inline constexpr std::string_view kSoftmax = "softmax";
inline constexpr std::string_view kLogSoftmax = "log_softmax";
Value softmax(Value x);
Value log_softmax(Value x);

// (x, constant block[m], paddings or crops[m,2]), as TensorFlow's SpaceToBatchND and BatchToSpaceND.
inline constexpr std::string_view kSpaceToBatch = "space_to_batch";
inline constexpr std::string_view kBatchToSpace = "batch_to_space";
Value space_to_batch(Value x, const Shape& block, Value paddings);
Value batch_to_space(Value x, const Shape& block, Value crops);

bool is_composite(const Node& node, std::string_view name);

}  // namespace thaw::ir
