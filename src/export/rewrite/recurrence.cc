// A loop that computes an LSTM or a GRU becomes ONNX's operator for it.
//
// Frameworks split, join and order the gates' weights in many ways, so the match is by meaning: whatever
// feeds a gate is read as a sum of products with constant matrices, and those become the operator's weights.

#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using namespace ir;

// Bounds the search through sums and slices.
constexpr int kMaxDepth = 8;

using Pair = std::pair<Value, Value>;

// The sum of source * matrix over the terms, plus the bias. Sources belong to the loop's body; the matrices
// and the bias are constants of the graph being built.
class Affine {
 public:
  explicit Affine(int64_t width) : width_(width), bias_(zeros(DType::F32, indices({width}))) {}

  // Adds `width` columns of a value of the body, from `first` on. Returns false if it is no such sum.
  bool add(Value value, int64_t first = 0, int depth = 0) {
    const Node& node = *value.node;
    if (const Tensor* tensor = value.constant()) {
      if (tensor->rank() > 2 || (tensor->rank() == 2 && tensor->dim(0) != 1)) return false;
      const Value row = flatten(constant(*tensor));
      bias_ = bias_ + (tensor->size() == 1 ? row : columns(row, first));
      return true;
    }
    if (depth == kMaxDepth || value.rank() != 2 || value.dim(1) < first + width_) return false;
    for (const auto& [a, b] : operands_of(value, BinaryFn::Add))
      return add(a, first, depth + 1) && add(b, first, depth + 1);
    if (const auto* op = node.op.get_if<Slice>()) {
      const auto starts = known_elements(node.inputs[1]);
      return op->steps == Shape{1, 1} && starts[0] == 0 && starts[1] && has_all_rows(node) &&
             add(node.inputs[0], first + starts[1].value_or(0), depth + 1);
    }
    const auto* op = node.op.get_if<MatMul>();
    if (!op || op->transpose_a || !node.inputs[1].constant()) return false;
    const Value given = constant(*node.inputs[1].constant()), x = node.inputs[0];
    const Value matrix = columns(op->transpose_b ? transpose(given, {1, 0}) : given, first);
    const auto* join = x.node->op.get_if<Concat>();
    int64_t row = 0;
    for (const Value part : join && join->axis == 1 ? x.node->inputs : Values{x}) {
      if (part.dim(1) <= 0) return false;
      terms_.emplace_back(part, slice_axis(matrix, 0, index(row), index(part.dim(1))));
      row += part.dim(1);
    }
    return true;
  }

  // Removes the source's terms, and returns their matrix as [width, source's width].
  Value take(Value source) {
    Value sum = constant(Tensor::zeros(DType::F32, {source.dim(1), width_}));
    for (const auto& [from, matrix] : terms_) {
      if (from == source) sum = sum + matrix;
    }
    std::erase_if(terms_, [&](const Pair& term) { return term.first == source; });
    return transpose(sum, {1, 0});
  }

  Value first_source() const { return terms_.empty() ? Value() : terms_[0].first; }
  Value bias() const { return bias_; }

 private:
  Value columns(Value x, int64_t first) const { return slice_axis(x, -1, index(first), index(width_)); }

  // With an unknown batch, the slice's sizes must begin with the first size of its own operand.
  static bool has_all_rows(const Node& slice) {
    const Value x = slice.inputs[0];
    if (x.dim(0) != kUnknown) return slice.types[0].shape[0] == x.dim(0);
    Value size = slice.inputs[2];
    while (size.node->kind() != Kind::ShapeOf) {
      const Node& node = *size.node;
      const bool keeps_first = node.kind() == Kind::Concat || node.kind() == Kind::Reshape ||
                               node.kind() == Kind::Cast ||
                               (node.kind() == Kind::Slice && known_elements(node.inputs[1])[0] == 0);
      if (!keeps_first || node.inputs[0].rank() > 1) return false;
      size = node.inputs[0];
    }
    return size.node->inputs[0] == x;
  }

  int64_t width_;
  Value bias_;
  std::vector<Pair> terms_;
};

// The operator's operands, gate by gate in ONNX's order.
struct Cell {
  std::vector<int> states;  // The loop values that are h, and then c for an LSTM.
  Value x;                  // In the body.
  Values input_weights, state_weights, input_biases, state_biases;
  bool resets_after_product = false;

  // `state` is what the gate multiplies besides x. A GRU may keep that part in a sum of its own.
  bool add_gate(Value sum, Value state, Value state_sum = {}) {
    Affine inputs(state.dim(1)), recurrent(state.dim(1));
    if (!sum || !inputs.add(sum) || (state_sum && !recurrent.add(state_sum))) return false;
    state_weights.push_back((state_sum ? recurrent : inputs).take(state));
    if (!x) x = inputs.first_source();
    if (!x) return false;
    input_weights.push_back(inputs.take(x));
    input_biases.push_back(inputs.bias());
    state_biases.push_back(recurrent.bias());
    return !inputs.first_source() && !recurrent.first_source();
  }
};

// The arguments of sigmoid(a) * tanh(b).
Pair gated_tanh(Value product) {
  for (const auto& [gate, signal] : operands_of(product, BinaryFn::Mul)) {
    const Pair arguments = {operand_of(gate, UnaryFn::Sigmoid), operand_of(signal, UnaryFn::Tanh)};
    if (arguments.first && arguments.second) return arguments;
  }
  return {};
}

// The other factor of a product.
Value factor_beside(Value product, Value factor) {
  for (const auto& [a, b] : operands_of(product, BinaryFn::Mul)) {
    if (a == factor) return b;
  }
  return {};
}

// h' = sigmoid(o) * tanh(c'), and c' = sigmoid(f) * c + sigmoid(i) * tanh(g).
std::optional<Cell> match_lstm(const Graph& body, int h) {
  const auto [output, memory] = gated_tanh(body.results[h]);
  const int c = static_cast<int>(std::ranges::find(body.results, memory) - body.results.begin());
  if (!memory || c == body.results.size() || body.params[c].shape() != body.params[h].shape()) return {};
  for (const auto& [kept, added] : operands_of(memory, BinaryFn::Add)) {
    const Value forget = factor_beside(kept, body.params[c]);
    const auto [input, candidate] = gated_tanh(added);
    if (!forget || !input) continue;
    Cell cell{{h, c}};
    const auto add = [&](Value sum) { return cell.add_gate(sum, body.params[h]); };
    if (add(input) && add(output) && add(operand_of(forget, UnaryFn::Sigmoid)) && add(candidate)) return cell;
  }
  return {};
}

// The candidate is tanh(x W + sigmoid(r) * (h R)), or else tanh(x W + (sigmoid(r) * h) R).
std::optional<Cell> match_gru_gates(const Graph& body, int h, Value update, Value candidate) {
  const Value state = body.params[h];
  for (const auto& [inputs, product] : operands_of(candidate, BinaryFn::Add)) {
    for (const auto& [reset, recurrent] : operands_of(product, BinaryFn::Mul)) {
      Cell cell{.states = {h}, .resets_after_product = true};
      if (cell.add_gate(update, state) && cell.add_gate(operand_of(reset, UnaryFn::Sigmoid), state) &&
          cell.add_gate(inputs, state, recurrent)) {
        return cell;
      }
    }
  }
  for (const auto& node : body.nodes) {
    const Value reset = node->types.size() == 1 ? factor_beside(node->result(), state) : Value();
    Cell cell{{h}};
    if (reset && node->types[0].shape == state.shape() && cell.add_gate(update, state) &&
        cell.add_gate(operand_of(reset, UnaryFn::Sigmoid), state) &&
        cell.add_gate(candidate, node->result())) {
      return cell;
    }
  }
  return {};
}

// h' = z * h + (1 - z) * tanh(candidate), where z = sigmoid(update).
std::optional<Cell> match_gru(const Graph& body, int h) {
  for (const auto& [kept, added] : operands_of(body.results[h], BinaryFn::Add)) {
    const Value z = factor_beside(kept, body.params[h]);
    for (const auto& [rest, signal] : operands_of(added, BinaryFn::Mul)) {
      const Value candidate = operand_of(signal, UnaryFn::Tanh);
      for (const auto& [one, same] : operands_of(rest, BinaryFn::Sub)) {
        if (candidate && same == z && number_in(one) == 1)
          return match_gru_gates(body, h, operand_of(z, UnaryFn::Sigmoid), candidate);
      }
    }
  }
  return {};
}

// A loop that steps through a sequence from its start.
class Walk {
 public:
  Walk(const Node& loop, const Values& inputs) : loop_(loop), inputs_(inputs), body_(*loop.regions[1]) {}

  Values replace(const Cell& cell) const {
    const Value whole = sequence_of(cell.x), bound = bound_of(loop_.regions[0]->results[0]);
    if (!whole || !bound) return {};
    const Value steps = maximum(bound, 0.0);
    const Values computed = run(cell, slice_axis(whole, 0, index(0), steps));
    Values results;
    for (int i = 0; i < loop_.types.size(); ++i) {
      const auto state = std::ranges::find(cell.states, i) - cell.states.begin();
      results.push_back(state < cell.states.size() ? computed[1 + state]
                        : is_counter(i)            ? cast(steps, loop_.types[i].dtype)
                                        : collected(i, body_.results[cell.states[0]], computed, steps));
      if (!results.back()) return {};
    }
    return results;
  }

 private:
  // Parameters come first, so a node's id is also its position among them.
  bool is_counter(int i) const {
    if (i >= loop_.types.size() || !is_integer(loop_.types[i].dtype) || number_in(inputs_[i]) != 0)
      return false;
    return std::ranges::any_of(operands_of(body_.results[i], BinaryFn::Add), [&](const Pair& sum) {
      return sum.first == body_.params[i] && number_in(sum.second) == 1;
    });
  }

  bool is_step(Value value) const {
    if (value.node->kind() == Kind::Cast && value.dtype() == DType::I64) value = value.node->inputs[0];
    return is_counter(value.node->id);
  }

  // The value outside the loop, if a value of one of its regions is the same in every iteration.
  Value outer(Value value, int region) const {
    if (value.constant()) return constant(*value.constant());
    const auto capture = value.node->id - std::ssize(loop_.types);
    if (value.node->kind() != Kind::Param || capture < 0) return {};
    return inputs_[loop_.captures(region).data() - loop_.inputs.data() + capture];
  }

  Value bound_of(Value condition) const {
    for (const auto& [first, second] : operands_of(condition, BinaryFn::And)) {
      const Value a = bound_of(first), b = bound_of(second);
      return a && b ? minimum(a, b) : Value();
    }
    const auto* op = condition.node->op.get_if<Compare>();
    if (!op || op->fn != CompareFn::Less || !is_step(condition.node->inputs[0])) return {};
    const Value limit = outer(condition.node->inputs[1], 0);
    return limit ? cast(limit, DType::I64) : Value();
  }

  // [time, batch, width], if x is its row at the current step.
  Value sequence_of(Value x) const {
    const Node& node = *x.node;
    if ((node.kind() != Kind::Gather && node.kind() != Kind::ListGet) || !is_step(node.inputs[1])) return {};
    const Value source = outer(node.inputs[0], 1);
    if (!source) return {};
    if (node.kind() == Kind::Gather) return move_axis(source, node.op.get<Gather>().axis, 0);
    return apply(ListStack{}, {source, indices(x.shape())});
  }

  // Every step's h, and then the last states.
  static Values run_operator(const Cell& cell, Value sequence, const Values& initial) {
    const auto joined = [](const Values& gates) { return expand_dims(concat(gates, 0), 0); };
    Values operands = {sequence, joined(cell.input_weights), joined(cell.state_weights),
                       concat({joined(cell.input_biases), joined(cell.state_biases)}, 1)};
    const int64_t batch = sequence.dim(1), width = initial[0].dim(1);
    std::vector<Type> types = {{DType::F32, {sequence.dim(0), 1, batch, width}}};
    for (const Value state : initial) {
      operands.push_back(expand_dims(state, 0));
      types.push_back({DType::F32, {1, batch, width}});
    }
    Operator op = {initial.size() == 2 ? "LSTM" : "GRU", {{"hidden_size", Tensor::scalar(width)}}};
    if (cell.resets_after_product) op.attributes.emplace_back("linear_before_reset", Tensor::scalar(1));
    Values results = emit_operator(op, operands, types);
    for (Value& result : results) result = squeeze(result, result.rank() - 3);
    return results;
  }

  // The operator does not take an empty sequence.
  Values run(const Cell& cell, Value sequence) const {
    const Value shape = make_shape({size_of(sequence, 1), index(body_.params[cell.states[0]].dim(1))});
    Values initial;
    for (const int state : cell.states) initial.push_back(broadcast(inputs_[state], shape));
    return if_else(
        size_of(sequence, 0) > 0, [&] { return run_operator(cell, sequence, initial); },
        [&] {
          Values results = initial;
          results.insert(results.begin(), zeros(DType::F32, make_shape({index(0), shape})));
          return results;
        });
  }

  // Loop value i, if it is a new list that is given each step's h, or only keeps the last.
  Value collected(int i, Value h, const Values& computed, Value steps) const {
    const Node& write = *body_.results[i].node;
    if (write.kind() != Kind::ListSet || write.inputs[0] != body_.params[i] || write.inputs[2] != h ||
        inputs_[i].node->kind() != Kind::ListNew) {
      return {};
    }
    if (number_in(write.inputs[1]) == 0 && inputs_[i].type().length == 1)
      return apply(ListFrom{}, {expand_dims(where(steps > 0, computed[1], 0.0), 0)});
    if (!is_step(write.inputs[1])) return {};
    const Value unset = maximum(inputs_[i].node->inputs[0] - steps, 0.0);
    const Value paddings = reshape(make_shape({index(0), unset, indices(Shape(4))}), indices({3, 2}));
    return apply(ListFrom{}, {pad(computed[0], paddings, scalar(DType::F32, 0))});
  }

  const Node& loop_;
  const Values& inputs_;
  const Graph& body_;
};

}  // namespace

Values recognize_recurrence(const Node& old, const Values& inputs) {
  if (old.kind() != Kind::While || old.has_side_effects()) return {};
  for (int h = 0; h < old.types.size(); ++h) {
    const Type& type = old.types[h];
    if (type.is_list() || type.dtype != DType::F32 || type.rank() != 2 || type.shape[1] <= 0) continue;
    std::optional<Cell> cell = match_lstm(*old.regions[1], h);
    if (!cell) cell = match_gru(*old.regions[1], h);
    if (cell) return Walk(old, inputs).replace(*cell);
  }
  return {};
}

}  // namespace thaw::onnx
