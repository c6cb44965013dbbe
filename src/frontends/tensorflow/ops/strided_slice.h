#pragma once

// The index arithmetic of StridedSlice and its kin, whose inputs 1 to 3 are begin, end and strides.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

class StridedSlice {
 public:
  // The part of x that the node selects.
  StridedSlice(const OpNode& node, Value x);

  Value read() const;

  // x with that part replaced. The value is broadcast to the shape that read() has.
  Value write(Value value) const;

 private:
  void add_range(Value begin, Value end, int64_t step);
  void add_position(Value position);
  int next_axis() const { return static_cast<int>(steps_.size()); }

  Value x_;
  Values starts_;  // This and the next two have an entry for each axis of x.
  Values sizes_;
  Shape steps_;
  Values result_sizes_;  // Without the shrunk axes, and with the new ones.
};

}  // namespace thaw::tf
