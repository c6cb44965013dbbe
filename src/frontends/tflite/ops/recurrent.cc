// LSTMs, plain RNNs and SVDF, in float32 and with dynamic range. Their states last from call to call.

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tflite/integers.h"
#include "frontends/tflite/ops/recurrence.h"

namespace thaw::tflite {
namespace {

using namespace ir;

Value project(const OpNode& node, Value x, const Weights& weights) {
  return real_product({MatMul{}, {0}}, x, weights, {1, node.flag("asymmetric")});
}

Value project(const OpNode& node, Value x, int input) {
  return project(node, x, weights_of(node, input, {1, 0}, 0));
}

Value clipped(Value x, float limit) { return limit > 0 ? minimum(maximum(x, -limit), limit) : x; }

// From [time, batch, features] to the op's own layout, or back.
Value swap_time_and_batch(const OpNode& node, Value x) {
  return node.flag("time_major") ? x : transpose(x, {1, 0, 2});
}

Value sequence_in(const OpNode& node, int input) {
  return swap_time_and_batch(node, tf::with_rank(node[input], 3, "the sequence"));
}

Value state_in(const OpNode& node, int input, Value x) {
  return reshape(node[input], make_shape({size_of(x, 1), index(-1)}));
}

// Where a layer's terms come from. A stacked layer has a second sequence, with weights of its own.
struct Direction {
  Value x;
  bool backwards = false;
  Value auxiliary = {};
  int auxiliary_weights = 0;
};

class LstmCell {
 public:
  LstmCell(const OpNode& node, const LstmInputs& at, bool normalizes)
      : node_(node),
        at_(at),
        normalizes_(normalizes),
        recurrent_(joined_weights(node, at.gates_from(at.recurrent_weights()), at.gate_count())) {}

  Values operator()(Value terms, const Values& states) const {
    const Value sums = terms + project(node_, states[0], recurrent_);
    const Value forget = sigmoid(gate(sums, 1, states[1]));
    const Value input = at_.couples_gates ? 1 - forget : sigmoid(gate(sums, 0, states[1]));
    const Value cell =
        clipped(forget * states[1] + input * activate(node_, gate(sums, 2, {})), node_.real("cell_clip"));
    Value output = sigmoid(gate(sums, 3, cell)) * activate(node_, cell);
    if (node_.has(at_.projection())) {
      output = project(node_, output, at_.projection());
      if (node_.has(at_.projection() + 1)) output = output + real_input(node_, at_.projection() + 1);
      output = clipped(output, node_.real("projection_clip"));
    }
    return {output, cell};
  }

 private:
  Value gate(Value sums, int which, Value cell) const {
    Value x = gate_of(sums, which - at_.gates_from(0), at_.gate_count());
    if (const int peephole = at_.peepholes() + std::min(which, 2); cell && node_.has(peephole))
      x = x + real_input(node_, peephole) * cell;
    if (!normalizes_) return x;
    x = x - reduce(ReduceFn::Mean, x, {1}, true);
    return x * rsqrt(reduce(ReduceFn::Mean, x * x, {1}, true) + 1e-8) *
               real_input(node_, kLayerNorms + which) +
           real_input(node_, at_.biases() + which);
  }

  const OpNode& node_;
  const LstmInputs at_;
  const bool normalizes_;
  const Weights recurrent_;
};

Value run_lstm(const OpNode& node, int first, int state, const Direction& from) {
  const LstmInputs at{first, state, !node.has(first)};
  if (is_integer(from.x.dtype())) return integer_lstm(node, at, from.x);
  const bool normalizes = node.op() != "BIDIRECTIONAL_SEQUENCE_LSTM" && node.has(kLayerNorms + 1);
  const auto terms_of = [&](Value x, int weights) {
    return project(node, x, joined_weights(node, at.gates_from(weights), at.gate_count()));
  };
  Value terms = terms_of(from.x, at.input_weights());
  if (!normalizes) terms = terms + joined_vectors(node, at.gates_from(at.biases()), at.gate_count());
  if (from.auxiliary) terms = terms + terms_of(from.auxiliary, from.auxiliary_weights);
  Values states = {state_in(node, state, from.x), state_in(node, state + 1, from.x)};
  const Value outputs = recur(terms, states, from.backwards, LstmCell(node, at, normalizes));
  for (const int i : {0, 1}) node.write_state(state + i, states[i]);
  return outputs;
}

// The input's weights come first, and then the recurrent ones, the bias and the state.
Value run_rnn(const OpNode& node, int first, const Direction& from) {
  Value terms = project(node, from.x, first) + node[first + 2];
  if (from.auxiliary) terms = terms + project(node, from.auxiliary, from.auxiliary_weights);
  const Weights recurrent = weights_of(node, first + 1, {1, 0}, 0);
  Values states = {state_in(node, first + 3, from.x)};
  const Value outputs = recur(terms, states, from.backwards, [&](Value x, const Values& before) -> Values {
    return {activate(node, x + project(node, before[0], recurrent))};
  });
  node.write_state(first + 3, states[0]);
  return outputs;
}

Value run_forwards(const OpNode& node, Value x) {
  if (node.integer("kernel") != 0) unsupported("the basic LSTM kernel is not supported");
  if (node.flag("diagonal")) unsupported("diagonal recurrent weights are not supported");
  return node.op().ends_with("LSTM") ? run_lstm(node, 1, 18, {x}) : run_rnn(node, 1, {x});
}

Values lower_one_step(const OpNode& node) {
  return {squeeze(run_forwards(node, expand_dims(tf::with_rank(node[0], 2, "the input"), 0)), 0)};
}

Values lower_unidirectional(const OpNode& node) {
  return {swap_time_and_batch(node, run_forwards(node, sequence_in(node, 0)))};
}

Values lower_bidirectional(const OpNode& node) {
  const bool is_lstm = node.op().ends_with("LSTM");
  const int second = is_lstm ? 39 : 9, weights_each = is_lstm ? 4 : 1;
  Direction forwards{sequence_in(node, 0)}, backwards{forwards.x, true};
  if (is_integer(forwards.x.dtype()))
    unsupported("{} is not supported with quantised activations", node.op());
  // Writers leave out an operand either by its index or by giving it no elements.
  const auto is_given = [&](int input) {
    return node.has(input) && node[input].rank() > 0 && element_count(node[input].shape()) != 0;
  };
  if (is_given(second + weights_each)) {
    forwards.auxiliary = backwards.auxiliary = sequence_in(node, second);
    forwards.auxiliary_weights = second + 1;
    backwards.auxiliary_weights = second + 1 + weights_each;
  } else if (is_given(second)) {
    backwards.x = sequence_in(node, second);  // It is the backward output of the layer below.
  }
  Values outputs = is_lstm ? Values{run_lstm(node, 1, 35, forwards), run_lstm(node, 18, 37, backwards)}
                           : Values{run_rnn(node, 1, forwards), run_rnn(node, 5, backwards)};
  for (Value& output : outputs) output = swap_time_and_batch(node, output);
  return node.flag("merge_outputs") ? Values{concat(outputs, 2)} : outputs;
}

// Each filter remembers its last few responses, and weighs them. A unit is the sum of `rank` filters.
Values lower_svdf(const OpNode& node) {
  const Value x = tf::with_rank(node[0], 2, "the input"),
              over_time = tf::with_rank(real_input(node, 2), 2, "the time weights");
  if (is_integer(x.dtype())) unsupported("SVDF is not supported with quantised activations");
  const Value batch = size_of(x, 0), before = reshape(node[4], make_shape({batch, shape_of(over_time)}));
  const Value memory = concat(
      {slice_axis(before, 2, index(1), size_of(before, 2) - 1), expand_dims(project(node, x, 1), 2)}, 2);
  node.write_state(4, memory);
  const Value responses = reduce(ReduceFn::Sum, memory * over_time, {2});
  const Value units = reduce(
      ReduceFn::Sum, reshape(responses, make_shape({batch, indices({-1, node.integer("rank")})})), {2});
  return {activate(node, node.has(3) ? units + node[3] : units)};
}

constexpr OpEntry kRecurrentOps[] = {
    {"LSTM RNN", lower_one_step, lower_one_step},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN", lower_unidirectional, lower_unidirectional},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lower_bidirectional, lower_bidirectional},
    {"BIDIRECTIONAL_SEQUENCE_RNN", lower_bidirectional},
    {"SVDF", lower_svdf, lower_svdf},
};

}  // namespace

OpTable recurrent_ops() { return kRecurrentOps; }

}  // namespace thaw::tflite
