// Gradients of loops. The forward loop puts every value of every iteration in a list, and a backward loop
// reads them in reverse. The trace drops the lists that nothing reads. Where the number of iterations can be
// had beforehand, the lists have a fixed length, so that passes can make tensors of them.

#include "autodiff/rules.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

std::span<const std::unique_ptr<Node>> computations(const Graph& graph) {
  return std::span(graph.nodes).subspan(graph.params.size());
}

Values with_captures(const Node& loop, int region, const Values& inputs, const Values& carried) {
  Values arguments = for_region(loop, region, inputs);
  std::copy_n(carried.begin(), loop.types.size(), arguments.begin());
  return arguments;
}

bool any_result(const Marks& marks, const Node& node) {
  return std::ranges::any_of(results_of(node), [&](Value result) { return marks[result.id()]; });
}

// The values of the body, among those allowed, that some iteration needs for the given loop values.
Marks needed_for(const Graph& body, const std::vector<bool>& carried, const Marks& allowed) {
  Marks needed = carried, before;
  needed.resize(body.value_count);
  const auto need = [&](Value value) { needed[value.id()] = allowed[value.id()]; };
  while (needed != before) {
    before = needed;
    for (size_t i = 0; i < carried.size(); ++i) {
      if (needed[i]) need(body.results[i]);
    }
    for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
      if (any_result(needed, **node)) std::ranges::for_each((*node)->inputs, need);
    }
  }
  return needed;
}

// The values that are the same in every iteration, and safe to compute even if there is none.
Marks invariants_of(const Graph& body) {
  Marks invariant(body.value_count);
  std::fill_n(invariant.begin() + std::ssize(body.results), body.capture_count, true);
  for (const auto& node : computations(body)) {
    const bool is_safe = (is_one_of(node->family(), Family::Source, Family::Pointwise, Family::Movement) ||
                          is_one_of(node->kind(), Kind::Reduce, Kind::MatMul)) &&
                         (node->kind() == Kind::Const || is_float(node->types[0].dtype));
    if (is_safe && std::ranges::all_of(node->inputs, [&](Value input) { return invariant[input.id()]; }))
      invariant[node->first_value_id] = true;
  }
  return invariant;
}

// If only counters decide when the loop ends, runs them by themselves. With constant bounds, that folds.
Value count_trips(const Node& loop, const Values& inputs) {
  const Graph &condition = *loop.regions[0], &body = *loop.regions[1];
  const std::vector<int> uses = count_uses(condition);
  const size_t count = loop.types.size();
  const Marks needed =
      needed_for(body, {uses.begin(), uses.begin() + std::ssize(loop.types)}, Marks(body.value_count, true));
  for (size_t i = 0; i < count; ++i) {
    if (needed[i] && (loop.types[i] != Type{loop.types[i].dtype} || is_float(loop.types[i].dtype))) return {};
  }
  if (std::ranges::any_of(computations(condition), [](const auto& node) { return !node->is_pure(); }) ||
      std::ranges::any_of(computations(body),
                          [&](const auto& node) { return any_result(needed, *node) && !node->is_pure(); })) {
    return {};
  }

  Values initial(inputs.begin(), inputs.begin() + std::ssize(loop.types));
  initial.push_back(index(0));
  const auto proceeds = [&](const Values& v) {
    return replay(condition, with_captures(loop, 0, inputs, v))[0];
  };
  return while_loop(initial, proceeds,
                    [&](const Values& v) {
                      Tape counters(body, {});
                      counters.bind(with_captures(loop, 1, inputs, v));
                      for (const auto& node : computations(body)) {
                        if (any_result(needed, *node)) counters.run(*node);
                      }
                      Values next = v;
                      for (size_t i = 0; i < count; ++i)
                        next[i] = needed[i] ? counters.value(body.results[i]) : v[i];
                      next.back() = v.back() + 1;
                      return next;
                    })
      .back();
}

Values values_that_vary(const Graph& body) {
  const Marks invariant = invariants_of(body);
  Values varying;
  for (const auto& node : body.nodes) {
    for (Value result : results_of(*node)) {
      if (!invariant[result.id()]) varying.push_back(result);
    }
  }
  return varying;
}

bool is_filled_with(Value x, int64_t number) {
  const auto is_number = [&](const auto& element) { return element == number; };
  return x.constant() && is_integer(x.dtype()) && std::ranges::all_of(known_elements(x), is_number);
}

// Of the tensor that stands for a value in its history.
Shape stored_shape(const Type& type) {
  Shape shape = type.shape;
  if (type.is_list()) shape.insert(shape.begin(), type.length);
  return shape;
}

class BackwardLoop {
 public:
  BackwardLoop(Tape& outer, const Node& loop, const Recording& recording)
      : outer_(outer),
        loop_(loop),
        body_(*loop.regions[1]),
        recording_(recording),
        invariant_(invariants_of(body_)),
        active_(active_in_loop(loop, outer.are_active(loop.inputs))),
        outside_(body_, active_) {
    outside_.bind(for_region(loop, 1, outer.values(loop.inputs)));
    for (const auto& node : computations(body_)) {
      if (is_invariant(*node)) outside_.run(*node);
    }
  }

  void run(const Values& gradients) {
    const Values initial = plan(gradients);
    const Values finals = while_loop(
        initial, [](const Values& state) { return state[0] >= 0; },
        [&](const Values& state) { return compile_stateful(state); });

    size_t slot = 1;
    for (int i : carried_) outer_.add(loop_.inputs[i], finals[slot++]);
    for (Value old : summed_) {
      if (finals[slot] != initial[slot]) outside_.add(old, finals[slot]);
      ++slot;
    }
    for (const Deferred& deferred : deferred_) {
      if (deferred.slot > 0) finish(deferred, apply(ListStack{}, {finals[deferred.slot]}));
    }
    outside_.run_back();
    const std::span<const Value> captures = loop_.captures(1);
    for (size_t i = 0; i < captures.size(); ++i)
      outer_.add(captures[i], outside_.gradient(body_.params[loop_.types.size() + i]));
  }

 private:
  // A node with an invariant input whose gradient is best made after the loop, from those of all its results:
  // the weights of a product, by one large product, or a sequence that is read row by row.
  struct Deferred {
    const Node* node;
    int input;
    size_t slot = 0;  // Of the list of gradients, which nodes that are added together share.
  };

  bool is_invariant(const Node& node) const { return !node.types.empty() && invariant_[node.first_value_id]; }

  // Whether the body's value is 0 in the first iteration and counts up, or is a vector of that and zeros.
  bool is_iteration(Value x) const {
    const Node& node = *x.node;
    if (node.kind() == Kind::Reshape || (node.kind() == Kind::Cast && x.dtype() == DType::I64))
      return is_iteration(node.inputs[0]);
    if (node.kind() == Kind::Concat)
      return is_iteration(node.inputs[0]) && node.inputs.size() == 2 && is_filled_with(node.inputs[1], 0);
    if (node.id >= loop_.types.size() || x.type() != Type{x.dtype()}) return false;
    const Node& next = *body_.results[node.id].node;
    const auto* op = next.op.get_if<Binary>();
    return op && op->fn == BinaryFn::Add && next.inputs[0] == x && is_filled_with(next.inputs[1], 1) &&
           is_filled_with(outer_.value(loop_.inputs[node.id]), 0);
  }

  bool reads_each_row_once(const Node& node) const {
    const auto* gather = node.op.get_if<Gather>();
    if (node.kind() != Kind::Slice && (!gather || gather->axis > 0)) return false;
    const Value x = node.inputs[0];
    return x.rank() > 0 && is_filled_with(recording_.trips, x.dim(0)) && is_iteration(node.inputs[1]) &&
           element_count(node.types[0].shape) * x.dim(0) == element_count(x.shape()) &&
           (gather ? node.inputs[1].rank() == 0 : node.types[0].shape[0] == 1);
  }

  // -1 if there is none.
  int deferred_input(const Node& node) const {
    if (node.types.size() != 1 || !node.types[0].is_static() || element_count(node.types[0].shape) == 0 ||
        is_invariant(node) || !std::ranges::all_of(node.inputs, &Type::is_static, &Value::type)) {
      return -1;
    }
    const auto* product = node.op.get_if<MatMul>();
    const bool has_weights = product && !product->transpose_a && node.inputs[1].rank() == 2;
    if (!has_weights && !reads_each_row_once(node)) return -1;
    const int input = has_weights ? 1 : 0, id = node.inputs[input].id();
    return invariant_[id] && active_[id] ? input : -1;
  }

  // The backward loop's values: the iteration, and then one for each of carried_, summed_ and deferred_.
  Values plan(const Values& gradients) {
    std::vector<bool> has_gradient;
    for (Value gradient : gradients) has_gradient.push_back(static_cast<bool>(gradient));
    const Marks needed = needed_for(body_, has_gradient, active_);
    Values initial{recording_.trips - 1};
    for (int i = 0; i < gradients.size(); ++i) {
      if (!needed[i]) continue;
      carried_.push_back(i);
      initial.push_back(outer_.take(loop_.result(i)));
    }
    for (const auto& node : body_.nodes) {
      if (!is_invariant(*node) || !needed[node->first_value_id]) continue;
      summed_.push_back(node->result());
      initial.push_back(outside_.take(node->result()));
    }
    for (const auto& node : body_.nodes) {
      const int input = deferred_input(*node);
      if (input < 0 || !needed[node->first_value_id]) continue;
      deferred_.push_back({node.get(), input});
      initial.push_back(apply(ListNew{node->types[0].dtype, node->types[0].shape}, {recording_.trips}));
    }
    return initial;
  }

  // Whether the node is as cheap to run again as to read back.
  bool is_view(const Node& node) const {
    const Kind kind = node.kind();
    const bool is_part = kind == Kind::Slice || kind == Kind::Gather || kind == Kind::ListGet;
    return kind == Kind::Reshape || kind == Kind::Broadcast || (is_part && invariant_[node.inputs[0].id()]);
  }

  // The values of one forward iteration.
  Tape restore(Value iteration) const {
    Tape tape = outside_.without_gradients();
    for (Value old : values_that_vary(body_)) {
      const auto read = [&](const Values& lists) { return apply(ListGet{}, {lists[old.id()], iteration}); };
      if (is_view(*old.node)) {
        tape.run(*old.node);
      } else if (!old.type().is_list()) {
        tape.set(old, read(recording_.history));
      } else {
        tape.set_length(old, read(recording_.lengths));
        tape.set(old, old.type().form == Type::Form::List ? apply(ListFrom{}, {read(recording_.history)})
                                                          : zero_list(old.type(), tape.length(old)));
      }
    }
    return tape;
  }

  Values compile_stateful(const Values& state) {
    Tape tape = restore(state[0]);
    // The sums go in first, so that a rule for a slice or a list can add to them in place.
    for (size_t i = 0; i < summed_.size(); ++i) tape.add(summed_[i], state[1 + carried_.size() + i]);
    for (size_t i = 0; i < carried_.size(); ++i) tape.add(body_.results[carried_[i]], state[1 + i]);
    for (auto node = body_.nodes.rbegin(); node != body_.nodes.rend(); ++node) {
      if (!is_invariant(**node)) tape.step_back(**node, deferred_input(**node));
    }

    Values next{state[0] - 1};
    for (int i : carried_) next.push_back(tape.take(body_.params[i]));
    for (Value old : summed_) next.push_back(tape.gradient(old));
    Values kept(next.size());
    for (Deferred& deferred : deferred_) {
      const Value list = state[next.size()], gradient = tape.gradient(deferred.node->result());
      kept.push_back(gradient && gradient.node->kind() == Kind::Reshape ? gradient.node->inputs[0]
                                                                        : gradient);
      deferred.slot = gradient ? std::ranges::find(kept, kept.back()) - kept.begin() : 0;
      next.push_back(gradient ? apply(ListSet{}, {list, state[0], gradient}) : list);
    }
    return next;
  }

  void finish(const Deferred& deferred, Value gradients) {
    const Node& node = *deferred.node;
    const OriginScope scope(node.origin);
    const Value a = node.inputs[0];
    if (deferred.input == 0) return outside_.add(a, reshape(gradients, indices(a.shape())));
    const Value rows = recording_.trips * index(element_count(Shape(a.shape().begin(), a.shape().end() - 1)));
    const Value all_a =
        reshape(apply(ListStack{}, {recording_.history[a.id()]}), make_shape({rows, size_of(a, -1)}));
    const Value all_dy = reshape(gradients, make_shape({rows, size_of(node.result(), -1)}));
    outside_.add(node.inputs[1], right_factor_gradient(node.op.get<MatMul>(), all_a, all_dy));
  }

  Tape& outer_;
  const Node& loop_;
  const Graph& body_;
  const Recording& recording_;
  const Marks invariant_;
  const Marks active_;
  Tape outside_;  // The invariant part of the body, which is differentiated once.

  std::vector<int> carried_;  // The loop values that have a gradient.
  Values summed_;             // The invariants that have one.
  std::vector<Deferred> deferred_;
};

}  // namespace

Recording record_loop(const Node& loop, const Values& inputs) {
  const OriginScope scope(loop.origin);
  const Graph& body = *loop.regions[1];
  const size_t count = loop.types.size();
  const Value trips = count_trips(loop, inputs), length = trips ? trips : index(0);
  const Values varying = values_that_vary(body);

  // The loop's own values, the iteration, and then for each of `varying` its history and any lengths.
  Values initial(inputs.begin(), inputs.begin() + std::ssize(loop.types));
  initial.push_back(index(0));
  for (Value old : varying) {
    initial.push_back(apply(ListNew{old.dtype(), stored_shape(old.type())}, {length}));
    if (old.type().is_list()) initial.push_back(apply(ListNew{DType::I64, Shape()}, {length}));
  }
  const auto proceeds = [&](const Values& state) {
    return replay(*loop.regions[0], with_captures(loop, 0, inputs, state))[0];
  };
  const Values finals = while_loop(initial, proceeds, [&](const Values& state) {
    Tape tape(body, {});
    tape.bind(with_captures(loop, 1, inputs, state));
    for (const auto& node : computations(body)) tape.run(*node);
    Values next = tape.values(body.results);
    next.push_back(state[count] + 1);
    const auto keep = [&](Value item) {
      const Value list = state[next.size()];
      next.push_back(item ? apply(ListSet{!trips}, {list, state[count], item}) : list);
    };
    for (Value old : varying) {
      const Value value = tape.value(old);
      switch (old.type().form) {
        case Type::Form::Tensor: keep(value); continue;
        case Type::Form::List: keep(apply(ListStack{}, {value, indices(old.shape())})); break;
        case Type::Form::BlankList: keep({}); break;
      }
      keep(tape.length(old));
    }
    return next;
  });

  Recording recording{{finals.begin(), finals.begin() + std::ssize(loop.types)},
                      trips ? trips : finals[count],
                      Values(body.value_count),
                      Values(body.value_count)};
  for (size_t slot = count + 1; Value old : varying) {
    recording.history[old.id()] = finals[slot++];
    if (old.type().is_list()) recording.lengths[old.id()] = finals[slot++];
  }
  return recording;
}

void differentiate_loop(Tape& tape, const Node& loop, const Values& gradients) {
  if (const Recording* recording = tape.recording(loop))
    return BackwardLoop(tape, loop, *recording).run(gradients);
  // A list cannot hold lists, so a loop inside another is recorded anew in each backward iteration.
  expect_repeatable(loop);
  const Recording again = record_loop(loop, tape.values(loop.inputs));
  BackwardLoop(tape, loop, again).run(gradients);
}

}  // namespace thaw::autodiff
