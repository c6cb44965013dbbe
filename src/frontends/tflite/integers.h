#pragma once

// What the lowerings of quantised ops share.

#include <functional>

#include "frontends/tflite/fixed_point.h"
#include "frontends/tflite/op_node.h"

namespace thaw::tflite {

// Calls ir::quantize, ir::dequantize or ir::real_values with the tensor's scales and zero points.
Value with_quantization(Value (*change)(Value, Value, Value), Value x, const TensorInfo& tensor);

// An input as float32 if it is quantised, and otherwise as it is.
Value real_input(const OpNode& node, int input);

// An input less its zero point, as int64.
Value centred(const OpNode& node, int input);

Value times(Value x, FixedFactor factor);
Value rounded_shift(Value x, int shift);  // Of int64. As for a single integer.

// Within what the op's activation lets through.
ir::Requantization onto_result_grid(const OpNode& node, std::vector<double> factors,
                                    ir::Rounding rounding = ir::Rounding::Twice);

// Those ops that can have one call their activation "activation".
Value activate(const OpNode& node, Value x);
ir::IntegerRange activation_range(const OpNode& node);

// A function's results for all integers of 8 or 16 bits, from the lowest, clamped to the range of `dtype`.
Value tabulated(DType domain, DType dtype, FunctionRef<int64_t(int32_t)> function);

// The function of x, by such a table.
Value look_up(Value x, DType dtype, FunctionRef<int64_t(int32_t)> function);

// A host op that computes each row of the result from the same row of x. It is clamped as above.
using RowFunction = std::function<void(std::span<int32_t> row)>;
Value map_rows(const char* name, Value x, DType dtype, RowFunction in_place);

// Throws unless the first input has 8 bits.
void expect_bytes(const OpNode& node);

}  // namespace thaw::tflite
