#include "frontends/tflite/ops/recurrence.h"

namespace thaw::tflite {

using namespace ir;

Weights joined_weights(const OpNode& node, int first, int count) {
  Values matrices;
  std::vector<float> scales;
  for (int input = first; input < first + count; ++input) {
    const Weights part = weights_of(node, input, {1, 0}, 0);
    matrices.push_back(part.values);
    for (int64_t unit = 0; !part.scales.empty() && unit < node.known_size(part.values, 1); ++unit)
      scales.push_back(part.scales[unit % part.scales.size()]);
  }
  return {concat(matrices, 1), scales};
}

Value joined_vectors(const OpNode& node, int first, int count) {
  Values vectors;
  for (int input = first; input < first + count; ++input) vectors.push_back(node[input]);
  return concat(vectors, 0);
}

Value gate_of(Value gates, int position, int count) {
  const Value units = size_of(gates, 1) / count;
  return slice_axis(gates, 1, units * position, units);
}

Value scan(Value x, Values& states, bool backwards, RecurrentStep step) {
  const Value steps = size_of(x, 0), inputs = apply(ListFrom{}, {x});
  const size_t count = states.size();
  states.insert(states.end(), {apply(ListNew{states[0].dtype(), states[0].shape()}, {steps}), index(0)});
  states = while_loop(
      states, [&](const Values& values) { return values.back() < steps; },
      [&](const Values& values) {
        const Value time = backwards ? steps - 1 - values.back() : values.back();
        Values next = step(apply(ListGet{}, {inputs, time}), values);
        next.insert(next.end(), {apply(ListSet{}, {values[count], time, next[0]}), values.back() + 1});
        return next;
      });
  const Value outputs = apply(ListStack{}, {states[count]});
  states.resize(count);
  return outputs;
}

}  // namespace thaw::tflite
