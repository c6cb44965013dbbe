#pragma once

// Type inference. One set of rules serves graph building, where sizes may be unknown, and execution, where
// all are known: whatever passes with actual tensors is safe for a kernel, but for the indices of Gather,
// GatherNd and Scatter, which the kernel checks as it reads them.

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace thaw::ir {

// What is known about each element of an integer tensor.
using Elements = std::vector<std::optional<int64_t>>;

// The result types of an op without regions. Throws if the operands cannot suit it. `elements` is asked only
// about small int64 operands of static shape.
std::vector<Type> infer(const Op& op, std::span<const Type> operands, FunctionRef<Elements(int)> elements);
std::vector<Type> infer(const Op& op, std::span<const Value> operands);

// The shape to which both broadcast. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Node::partly_known, from that of the node's inputs. This is what keeps the known sizes of a shape known
// while it is cut up and put together again.
Elements infer_elements(const Node& node);

}  // namespace thaw::ir
