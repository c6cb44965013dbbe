#include "frontends/tflite/ops/recurrence.h"

#include "ir/scan.h"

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

Value recur(Value x, Values& states, bool backwards, RecurrentStep step) {
  const Value steps = size_of(x, 0);
  const Scan result =
      scan(steps, steps, backwards, states, {states[0]}, [&](Value time, const Values& before) {
        Values next = step(item_at(x, time), before);
        next.push_back(next[0]);
        return next;
      });
  states = result.state;
  return result.sequences[0];
}

}  // namespace thaw::tflite
