// The gates' sums have 16 bits, of which 12 are after the point, and their activations have 15 after it.

#include <cmath>

#include "frontends/tflite/integers.h"
#include "frontends/tflite/ops/recurrence.h"

namespace thaw::tflite {
namespace {

using namespace ir;

constexpr float kGateScale = 0x1p-12F;
constexpr int kGateIntegerBits = 3, kHiddenIntermediate = 4;

// One operand's share of all the gates' sums, as int64.
Value gate_terms(Value x, Grid grid, const Weights& weights, Value bias) {
  std::vector<FixedFactor> factors;
  for (const float scale : weights.scales)
    factors.push_back(FixedFactor::nearest(scale * grid.scale / kGateScale));
  if (factors.empty()) fail("the input is quantised, but the weights are not");
  Value sums = integer_product({MatMul{}, {0}}, x, grid.zero_point(), weights.values,
                               scalar(weights.values.dtype(), 0));
  if (bias) sums = sums + bias;
  return multiply_rounding_twice(cast(sums, DType::I64), factors);
}

Value saturated_16(Value x) { return clamp(x, range_of(DType::I16)); }

}  // namespace

Value integer_lstm(const OpNode& node, const LstmInputs& at, Value x) {
  if (node.has(at.peepholes() + 1) || node.has(at.projection()) || node.has(kLayerNorms + 1))
    unsupported("a quantised LSTM with peepholes, a projection or layer normalisation is not supported");
  const Grid in = node.grid(0), state = node.grid(at.state), cell_grid = node.grid(at.state + 1);
  if (in.dtype != DType::I8 || state.dtype != DType::I8 || cell_grid.dtype != DType::I16)
    unsupported("a quantised LSTM must have int8 inputs and outputs, and an int16 cell");
  const Grid hidden = node.intermediate_grid(kHiddenIntermediate);
  const FixedFactor to_hidden = FixedFactor::nearest(static_cast<float>(0x1p-30 / hidden.scale));
  const int cell_bits = 15 + static_cast<int>(std::lround(std::log2(cell_grid.scale)));
  const auto clip =
      static_cast<int64_t>(std::fmin(std::fmax(node.real("cell_clip") / cell_grid.scale, 0), INT16_MAX));

  const Value logistic =
      tabulated(DType::I16, DType::I32, [](int32_t q) { return logistic_16(static_cast<int16_t>(q)); });
  const auto tanh_table = [](int bits) {
    return tabulated(DType::I16, DType::I32,
                     [&](int32_t q) { return tanh_16(static_cast<int16_t>(q), bits); });
  };
  const Value gate_tanh = tanh_table(kGateIntegerBits), cell_tanh = tanh_table(cell_bits);
  const auto apply_table = [](Value table, Value q) {
    return cast(gather(table, q - INT16_MIN), DType::I64);
  };

  const int count = at.gate_count();
  const Weights recurrent = joined_weights(node, at.gates_from(at.recurrent_weights()), count);
  const Value terms =
      saturated_16(gate_terms(x, in, joined_weights(node, at.gates_from(at.input_weights()), count),
                              joined_vectors(node, at.gates_from(at.biases()), count)));
  const Value rows = make_shape({size_of(x, 1), index(-1)});
  Values states = {reshape(node[at.state], rows), cast(reshape(node[at.state + 1], rows), DType::I64)};
  const Value outputs = recur(terms, states, false, [&](Value term, const Values& before) -> Values {
    const Value sums = saturated_16(term + gate_terms(before[0], state, recurrent, {}));
    const auto gate = [&](Value table, int which) {
      return apply_table(table, gate_of(sums, which - at.gates_from(0), count));
    };
    const Value forget = gate(logistic, 1), input = at.couples_gates ? INT16_MAX - forget : gate(logistic, 0);
    Value cell = saturated_16(rounded_shift(forget * before[1], 15) +
                              rounded_shift(input * gate(gate_tanh, 2), 15 + cell_bits));
    if (clip > 0) cell = clamp(cell, {-clip, clip});
    const Value output = times(gate(logistic, 3) * apply_table(cell_tanh, cell), to_hidden) + hidden.zero;
    return {cast(clamp(output, range_of(DType::I8)), DType::I8), cell};
  });
  node.write_state(at.state, states[0]);
  node.write_state(at.state + 1, cast(states[1], DType::I16));
  return outputs;
}

}  // namespace thaw::tflite
