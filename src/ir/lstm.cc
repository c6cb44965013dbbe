#include "ir/lstm.h"

#include "ir/build.h"

namespace thaw::ir {
namespace {

Value row(Value sequence, Value step) { return squeeze(slice_axis(sequence, 0, step, index(1)), 0); }

Value with_row(Value sequence, Value step, Value value) {
  return apply(UpdateSlice{{1, 1, 1}},
               {sequence, expand_dims(value, 0), make_shape({step, indices({0, 0})})});
}

std::array<Value, 4> split_gates(Value gates) {
  const int64_t units = gates.dim(1) / 4;
  const auto gate = [&](int64_t which) { return slice_axis(gates, 1, index(which * units), index(units)); };
  return {gate(0), gate(1), gate(2), gate(3)};
}

Values run_forwards(const Values& in) {
  const Value projected = in[0], kernel = in[1];
  const Value steps = size_of(projected, 0), count = size_of(projected, 1), units = size_of(kernel, 0);
  const auto blank = [&](const Values& sizes) { return zeros(kernel.dtype(), make_shape(sizes)); };
  enum { kStep, kOutput, kCell, kOutputs, kCells, kGates };
  const Values initial{index(0),
                       blank({count, units}),
                       blank({count, units}),
                       blank({steps, count, units}),
                       blank({steps, count, units}),
                       projected};
  const Values last = while_loop(
      initial, [&](const Values& v) { return v[kStep] < steps; },
      [&](const Values& v) -> Values {
        const auto sums = split_gates(matmul(v[kOutput], kernel) + row(projected, v[kStep]));
        const Values gates{sigmoid(sums[0]), sigmoid(sums[1]), tanh(sums[2]), sigmoid(sums[3])};
        const Value cell = gates[1] * v[kCell] + gates[0] * gates[2], output = gates[3] * tanh(cell);
        return {v[kStep] + 1,
                output,
                cell,
                with_row(v[kOutputs], v[kStep], output),
                with_row(v[kCells], v[kStep], cell),
                with_row(v[kGates], v[kStep], concat(gates, 1))};
      });
  return {last.begin() + kOutputs, last.end()};
}

Values run_backwards(const Values& in) {
  const Value output_gradients = in[0], cells = in[1], gates = in[2], kernel = in[3];
  const Value blank = zeros(kernel.dtype(), indices({cells.dim(1), cells.dim(2)}));
  enum { kStep, kOutput, kCell, kSums };  // The last three are gradients.
  return {while_loop(
      {index(cells.dim(0) - 1), blank, blank, gates}, [](const Values& v) { return v[kStep] >= 0; },
      [&](const Values& v) -> Values {
        const Value step = v[kStep];
        const auto [input, forget, candidate, output] = split_gates(row(gates, step));
        const Value squashed = tanh(row(cells, step));
        const Value before = where(step > 0, row(cells, maximum(step - 1, 0)), 0);
        const Value d_output = v[kOutput] + row(output_gradients, step);
        const Value d_cell = v[kCell] + d_output * output * (1 - squashed * squashed);
        const Value d_sums = concat(
            {d_cell * candidate * (input * (1 - input)), d_cell * before * (forget * (1 - forget)),
             d_cell * input * (1 - candidate * candidate), d_output * squashed * (output * (1 - output))},
            1);
        return {step - 1, matmul(d_sums, kernel, {.transpose_b = true}), d_cell * forget,
                with_row(v[kSums], step, d_sums)};
      })[kSums]};
}

}  // namespace

Value lstm(Value projected, Value recurrent_kernel) {
  return composite(CompositeFn::Lstm, {projected, recurrent_kernel}, &run_forwards)[0];
}

Value lstm_gradient(Value output_gradients, Value cells, Value gates, Value recurrent_kernel) {
  return composite(CompositeFn::LstmGradient, {output_gradients, cells, gates, recurrent_kernel},
                   &run_backwards)[0];
}

}  // namespace thaw::ir
