#pragma once

// TensorFlow's quantised tensors: integer codes spread evenly over a range of floats. Each kernel there
// rounds in its own way, and one step is a large error, so the lowerings follow its arithmetic exactly.

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {

// float32: scalars, or vectors shaped to broadcast along an axis.
struct Range {
  Value min;
  Value max;
};

// From two inputs in a row, of one element each.
Range range_of(const OpNode& node, int first);

// For FakeQuant and QuantizeAndDequantizeV4: where the input's gradient passes.
Range passed_range(const OpNode& node);

// The codes of an integer dtype.
struct Codes {
  explicit Codes(DType dtype);
  double steps() const { return highest - lowest; }

  DType dtype;
  double lowest;
  double highest;
};

inline Value wide(Value x) { return ir::cast(x, DType::F64); }
inline Value narrow(Value x) { return ir::cast(x, DType::F32); }
Value round_half_away(Value x);
Value clamp(Value x, ir::Operand low, ir::Operand high);

// The MIN_FIRST mode, in float32. It shifts the range so that zero falls on a code.
Value dequantize_min_first(Value codes, const Range& range);
Value quantize_min_first(Value x, const Range& range, DType dtype);

}  // namespace thaw::tf
