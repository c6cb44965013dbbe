#pragma once

// Finding the nodes that work on each row of a matrix by itself: reductions of the last axes, and the
// pointwise ops around them. That is what a layer norm and its relatives come to, however they were written.

#include <optional>

#include "backends/cpu/uses.h"

namespace thaw::cpu {

struct RowGroup {
  // How the elements of an operand line up with those of its node.
  enum class Role : uint8_t { Alike, Scalar, OnePerRow, OnePerColumn };

  // Nothing if it is broadcast in any other way.
  std::optional<Role> role_of(const ir::Node& node, ir::Value operand) const;

  // The length of a value's rows: 1 or `columns`.
  int64_t width_of(ir::Value value) const { return element_count(value.shape()) / rows; }

  int64_t rows, columns;
  std::vector<const ir::Node*> nodes;  // In graph order. Only the last has readers outside.
};

// Takes the nodes, if the node is such a reduction and has any around it.
std::optional<RowGroup> match_rows(const ir::Node& node, Uses& uses);

}  // namespace thaw::cpu
