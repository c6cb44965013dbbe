#pragma once

// What the lowerings of sparse and ragged ops share.

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {

struct SparseValue {
  // Checks that the parts fit one another.
  SparseValue(Value indices, Value values, Value shape);
  // From three inputs in a row.
  SparseValue(const OpNode& node, int first) : SparseValue(node[first], node[first + 1], node[first + 2]) {}

  int rank() const;  // Throws Error::Kind::NeedsStatic unless it is known.
  Value coordinates(int axis) const { return ir::take(indices, 1, axis); }
  Value size(int axis) const { return ir::take(shape, 0, axis); }
  Values parts() const { return {indices, values, shape}; }

  Value indices;
  Value values;
  Value shape;
};

// The entries in row-major order.
SparseValue reorder(const SparseValue& x);

// Each element of x as an entry.
SparseValue every_element(Value x);

// The row of each of a ragged tensor's values, and the inverse.
Value row_ids(Value row_splits, Value values);
Value row_splits(Value row_ids, Value row_count);

// The (indices, values, whether each row was empty, new place of each entry) with `fill` in each empty row.
Values fill_empty_rows(Value indices, Value values, Value row_count, Value fill);

// The sum of the weights at each of indices[n, rank], or 1 for each if there are no weights, or just whether
// there is any. Entries whose last index lies beyond the shape are dropped.
Value count_into(Value shape, Value indices, Value weights, bool binary);

// The same as a sparse tensor, for the *CountSparseOutput ops, whose last size follows from the values.
Values count_sparsely(const OpNode& node, Value leading_shape, Value indices, Value weights);

// The row splits of one axis of a dense tensor.
inline ir::Value uniform_splits(ir::Value x, int axis) {
  return ir::iota(count_of(x, 0, axis) + 1) * ir::size_of(x, axis);
}

}  // namespace thaw::tf
