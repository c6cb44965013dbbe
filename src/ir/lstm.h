#pragma once

// The recurrence of an LSTM layer, as composites. Its state starts at zero, and its gates are in Keras's
// order: input, forget, cell, output. Shapes are static.

#include <string_view>

#include "ir/graph.h"

namespace thaw::ir {

// (projected inputs[steps, n, 4 * units], recurrent kernel[units, 4 * units]) -> the output of each step, and
// for the gradient's sake its cell and its activated gates.
Value lstm(Value projected, Value recurrent_kernel);

// (gradient of the outputs, cells, gates, recurrent kernel) -> the gradient of the projected inputs.
Value lstm_gradient(Value output_gradients, Value cells, Value gates, Value recurrent_kernel);

}  // namespace thaw::ir
