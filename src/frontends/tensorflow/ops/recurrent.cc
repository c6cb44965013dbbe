// Fused recurrent cells and layers, and the beam search's GatherTree.

#include "frontends/tensorflow/ops/layers.h"
#include "frontends/tensorflow/ops/operands.h"
#include "ir/scan.h"

namespace thaw::tf {
namespace {

using namespace ir;

// The i-th run of `width` columns.
Value gate(Value gates, int i, Value width) { return slice_axis(gates, -1, width * i, width); }

// x[time, batch, in] times the weights, as one product outside the loop.
Value project(Value x, Value weights, MatMul how = {}) {
  const Value product = matmul(merge_axes(x, 0, 2), weights, how);
  return reshape(product, make_shape({shape_of(x, 0, 2), size_of(product, 1)}));
}

// The inputs of LSTMBlockCell, which BlockLSTM has after its length.
class BlockLstm {
 public:
  enum Output : uint8_t { kCellState = 1, kHidden = 6 };

  BlockLstm(const OpNode& node, int first)
      : cell_state(with_rank(node[first + 1], 2, "cs_prev")),
        hidden(node[first + 2]),
        weights(with_rank(node[first + 3], 2, "w")),
        bias(node[first + 7]),
        is_v2_(node.op().ends_with("V2")),
        forget_bias_(is_v2_ ? 0 : node.real("forget_bias", 1)),
        clip_(node.real("cell_clip", is_v2_ ? 0 : 3)) {
    require_same_shape(cell_state, hidden, "cs_prev and h_prev");
    require_same_size(node[first], -2, hidden, 0, "the batch sizes");
    check(equal(size_of(weights, 1), size_of(hidden, 1) * 4), "w must have four columns for each cell");
    if (node.flag("use_peephole", false)) peepholes_ = node.inputs(first + 4, 3);
  }

  // The op's seven outputs: i, cs, f, o, ci, co, h.
  Values cell(Value gates, Value previous) const {
    const Value width = size_of(hidden, 1);
    const auto opening = [&](Value x, int peephole, Value state) {
      return sigmoid(peepholes_.empty() ? x : x + state * peepholes_[peephole]);
    };
    const Value forget_input = gate(gates, is_v2_ ? 1 : 2, width);
    const Value input = opening(gate(gates, 0, width), 0, previous);
    const Value forget = opening(forget_bias_ == 0 ? forget_input : forget_input + forget_bias_, 1, previous);
    const Value candidate = tanh(gate(gates, is_v2_ ? 2 : 1, width));
    Value state = candidate * input + previous * forget;
    if (clip_ > 0) state = minimum(maximum(state, -clip_), clip_);
    const Value output = opening(gate(gates, 3, width), 2, state);
    const Value squashed = tanh(state);
    return {input, state, forget, output, candidate, squashed, squashed * output};
  }

  const Value cell_state, hidden, weights, bias;

 private:
  bool is_v2_;
  float forget_bias_;
  float clip_;
  Values peepholes_;
};

Value dense(Value x, Value hidden, Value weights, Value bias) {
  return add_bias(matmul(concat({with_rank(x, 2, "x"), hidden}, 1), with_rank(weights, 2, "the weights")),
                  bias);
}

Values lower_lstm_block_cell(const OpNode& node) {
  const BlockLstm lstm(node, 0);
  return lstm.cell(dense(node[0], lstm.hidden, lstm.weights, lstm.bias), lstm.cell_state);
}

// The loop keeps only the two states. The gates, which only training reads, are computed again from those.
Values lower_block_lstm(const OpNode& node) {
  const Value x = with_rank(node[1], 3, "x");
  const BlockLstm lstm(node, 1);
  const Value steps = as_index(with_rank(node[0], 0, "seq_len_max"));
  const Value length = size_of(x, 0);
  check((steps >= 0) & (steps <= length), "seq_len_max must lie within the sequence; it and the length are",
        {steps, length});
  const Value inputs = size_of(x, 2);
  const Value projected = add_bias(project(x, slice_axis(lstm.weights, 0, index(0), inputs)), lstm.bias);
  const Value recurrent = slice_axis(lstm.weights, 0, inputs, size_of(lstm.weights, 0) - inputs);
  const Values initial = {lstm.cell_state, lstm.hidden};
  const Values states = scan(steps, length, false, initial, initial, [&](Value time, const Values& state) {
                          const Values out =
                              lstm.cell(item_at(projected, time) + matmul(state[1], recurrent), state[0]);
                          return Values{out[BlockLstm::kCellState], out[BlockLstm::kHidden],
                                        out[BlockLstm::kCellState], out[BlockLstm::kHidden]};
                        }).sequences;
  const auto before = [&](int i) {
    return slice_axis(concat({expand_dims(initial[i], 0), states[i]}, 0), 0, index(0), length);
  };
  Values outputs = lstm.cell(projected + project(before(1), recurrent), before(0));
  outputs[BlockLstm::kCellState] = states[0];
  outputs[BlockLstm::kHidden] = states[1];
  return outputs;
}

Values lower_gru_block_cell(const OpNode& node) {
  const Value hidden = with_rank(node[1], 2, "h_prev");
  const Value width = size_of(hidden, 1);
  const Value gates = sigmoid(dense(node[0], hidden, node[2], node[4]));
  check(equal(size_of(gates, 1), width * 2), "w_ru must have two columns for each cell");
  const Value reset = gate(gates, 0, width);
  const Value update = gate(gates, 1, width);
  const Value candidate = tanh(dense(node[0], hidden * reset, node[3], node[5]));
  require_same_shape(candidate, hidden, "the candidate state and h_prev");
  return {reset, update, candidate, update * (hidden - candidate) + candidate};
}

// cuDNN's recurrent networks. Their one vector of parameters holds, for each layer and direction, the input
// matrix [gates * units, inputs] and the recurrent one [gates * units, units]; then, in the same order, each
// matrix's bias.
class CudnnNetwork {
 public:
  CudnnNetwork(const OpNode& node, Value layers, Value units, Value inputs)
      : mode_(node.text("rnn_mode", "lstm")),
        directions_(node.text("direction", "unidirectional") == "bidirectional" ? 2 : 1),
        layers_(layers),
        units_(units),
        inputs_(inputs),
        rows_(units * (mode_ == "lstm"  ? 4
                       : mode_ == "gru" ? 3
                                        : 1)) {
    if (node.integer("num_proj", 0) != 0) unsupported("a cuDNN network with projections is not supported");
    const std::string input_mode = node.text("input_mode", "linear_input");
    if (input_mode == "skip_input") unsupported("the input mode skip_input is not supported");
    if (input_mode == "auto_select")
      check(not_equal(units, inputs), "the input mode skip_input is not supported");
  }

  bool has_cell_state() const { return mode_ == "lstm"; }
  Value parameter_count() const { return matrices_before(layers_) + layers_ * directions_ * rows_ * 2; }

  // One direction of one layer. `lengths` may be null.
  Scan run(Value parameters, int layer, int direction, Value x, const Values& initial, Value lengths) const {
    const auto matrix = [&](Value start, Value columns) {
      return reshape(slice_axis(parameters, 0, start, rows_ * columns), make_shape({rows_, columns}));
    };
    const auto bias = [&](int which) {
      const int position = (layer * directions_ + direction) * 2 + which;
      return slice_axis(parameters, 0, matrices_before(layers_) + rows_ * position, rows_);
    };
    const Value width = size_of(x, 2);
    const Value start = matrices_before(index(layer)) + rows_ * (width + units_) * direction;
    const MatMul by_rows{.transpose_b = true};
    const Value projected = project(x, matrix(start, width), by_rows) + bias(0);
    const Value recurrent = matrix(start + rows_ * width, units_);
    const Value recurrent_bias = bias(1);
    const Value length = size_of(x, 0);
    return scan(length, length, direction == 1, initial, {initial[0]}, [&](Value time, const Values& state) {
      Values next =
          cell(item_at(projected, time), matmul(state[0], recurrent, by_rows) + recurrent_bias, state);
      next.push_back(next[0]);
      if (lengths) {
        const Value running = expand_dims(time < lengths, 1);
        for (size_t i = 0; i < state.size(); ++i) next[i] = select(running, next[i], state[i]);
        next.back() = where(running, next.back(), 0);
      }
      return next;
    });
  }

 private:
  // The number of elements in the matrices of the first layers.
  Value matrices_before(Value layers) const {
    const Value later = (layers - 1) * (units_ * directions_ + units_);
    return where(layers > 0, (inputs_ + units_ + later) * rows_ * directions_, 0);
  }

  // The gates are ordered input, forget, candidate, output; or reset, update, candidate.
  Values cell(Value from_input, Value from_state, const Values& state) const {
    const Value sum = from_input + from_state;
    const auto opening = [&](int i) { return sigmoid(gate(sum, i, units_)); };
    if (mode_ == "lstm") {
      const Value cell_state = opening(1) * state[1] + opening(0) * tanh(gate(sum, 2, units_));
      return {opening(3) * tanh(cell_state), cell_state};
    }
    if (mode_ == "gru") {
      const Value candidate = tanh(gate(from_input, 2, units_) + opening(0) * gate(from_state, 2, units_));
      return {opening(1) * (state[0] - candidate) + candidate};
    }
    if (mode_ != "rnn_relu" && mode_ != "rnn_tanh") fail("{} is not an rnn_mode", quote(mode_));
    return {activate(mode_ == "rnn_relu" ? "Relu" : "Tanh", sum)};
  }

  std::string mode_;
  int directions_;
  Value layers_, units_, inputs_, rows_;
};

Values lower_cudnn_rnn(const OpNode& node) {
  // Batch-major layout swaps the first two axes of the states as well.
  const auto swapped = [&](Value x) {
    return node.flag("time_major", true) ? with_rank(x, 3, "an input") : transpose(x, {1, 0, 2});
  };
  Value x = swapped(node[0]);
  Values initial = {swapped(node[1])};
  const int directions = node.text("direction", "unidirectional") == "bidirectional" ? 2 : 1;
  const int64_t passes = initial[0].dim(0);
  if (passes == kUnknown) needs_static("the number of layers must be known");
  if (passes == 0 || passes % directions != 0) fail("input_h must hold a state for each layer and direction");
  if (passes > directions && node.real("dropout", 0) > 0 && node.flag("is_training", true)) {
    unsupported("dropout between the layers of a cuDNN network is not supported");
  }
  const CudnnNetwork network(node, index(passes / directions), size_of(initial[0], 2), size_of(x, 2));
  if (network.has_cell_state()) initial.push_back(swapped(node[2]));
  require_same_shape(initial.front(), initial.back(), "input_h and input_c");
  require_same_size(x, 1, initial[0], 1, "the batch sizes");
  const Value parameters = with_rank(node[3], 1, "params");
  check(size_of(parameters) >= network.parameter_count(),
        "params is too short for the network; the given and the needed length are",
        {size_of(parameters), network.parameter_count()});
  const Value lengths =
      node.input_count() > 4 ? cast(with_rank(node[4], 1, "sequence_lengths"), DType::I64) : Value{};

  Values last_hidden, last_cell;
  for (int layer = 0; layer < passes / directions; ++layer) {
    Values outputs;
    for (int direction = 0; direction < directions; ++direction) {
      Values state;
      for (const Value all : initial) state.push_back(take(all, 0, layer * directions + direction));
      const Scan pass = network.run(parameters, layer, direction, x, state, lengths);
      outputs.push_back(pass.sequences[0]);
      last_hidden.push_back(pass.state.front());
      last_cell.push_back(pass.state.back());
    }
    x = concat(outputs, 2);
  }
  const Value cell_state = network.has_cell_state() ? swapped(stack(last_cell)) : scalar(x.dtype(), 0);
  Values results = {swapped(x), swapped(stack(last_hidden)), cell_state, zeros(x.dtype(), indices({0}))};
  if (node.op() != "CudnnRNN") results.push_back(zeros(DType::I8, indices({0})));
  return results;
}

Values lower_cudnn_params_size(const OpNode& node) {
  const CudnnNetwork network(node, as_index(node[0]), as_index(node[1]), as_index(node[2]));
  return {cast(expand_dims(network.parameter_count(), 0), node.dtype("S"))};
}

Values lower_cudnn_canonical_to_params(const OpNode& node) {
  Values parts;
  for (const Value part : node.inputs(3)) parts.push_back(flatten(part));
  return {concat(parts, 0)};
}

// Follows each beam back through its parents. Past its length, or its first end token, it holds end tokens.
Values lower_gather_tree(const OpNode& node) {
  const Value ids = with_rank(node[0], 3, "step_ids");
  const Value parents = node[1];
  require_same_shape(ids, parents, "step_ids and parent_ids");
  const Value lengths = expand_dims(cast(with_rank(node[2], 1, "max_sequence_lengths"), DType::I64), 1);
  require_same_size(ids, 1, lengths, 0, "the batch size and the number of lengths");
  const Value end_token = with_rank(node[3], 0, "end_token");
  const Value own_beams = broadcast(cast(iota(size_of(ids, 2)), ids.dtype()), shape_of(ids, 1, 3));
  const Value steps = size_of(ids, 0);
  const Value beams =
      scan(steps, steps, true, {own_beams}, {own_beams}, [&](Value time, const Values& state) {
        const auto follow = [&](Value x, Value idle) {
          return select(time < lengths, gather(item_at(x, time), state[0], 1, 1), idle);
        };
        return Values{follow(parents, state[0]), follow(ids, end_token)};
      }).sequences[0];
  const Value ended = cumulative_sum(cast(equal(beams, end_token), DType::I32), 0) > 0;
  return {select(ended, end_token, beams)};
}

constexpr OpEntry kOps[] = {
    {"LSTMBlockCell", lower_lstm_block_cell, "i cs f o ci co h"},
    {"BlockLSTM BlockLSTMV2", lower_block_lstm, "i cs f o ci co h"},
    {"GRUBlockCell", lower_gru_block_cell, "r u c h"},
    {"CudnnRNN", lower_cudnn_rnn, "output output_h output_c reserve_space"},
    {"CudnnRNNV2 CudnnRNNV3", lower_cudnn_rnn, "output output_h output_c reserve_space host_reserved"},
    {"CudnnRNNParamsSize", lower_cudnn_params_size},
    {"CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2", lower_cudnn_canonical_to_params},
    {"GatherTree Addons>GatherTree", lower_gather_tree},
};

}  // namespace

OpTable recurrent_ops() { return kOps; }

}  // namespace thaw::tf
