#pragma once

// Host ops that treat the items of a tensor one by one, as a lookup treats its keys.

#include "ir/ops.h"

namespace thaw::ir {

// To be a host op's `infer` is to promise that each item of its one result depends only on that item of the
// first operand, and on the other operands.
struct ItemMap {
  std::vector<Type> operator()(std::span<const Type> operands) const {
    Type result = item;
    result.shape.insert(result.shape.begin(), operands[0].shape.begin(), operands[0].shape.begin() + axes);
    return {result};
  }

  int axes;   // So many of the first ones number the items.
  Type item;  // Of the result.
};

}  // namespace thaw::ir
