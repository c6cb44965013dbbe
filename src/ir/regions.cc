// Branches, loops and composites, and the copying of graphs, which rebuilds them.

#include <cstring>
#include <utility>

#include "base/error.h"
#include "ir/build.h"
#include "ir/builder.h"

namespace thaw::ir {
namespace {

using Condition = FunctionRef<Value(const Values&)>;

[[noreturn]] void throw_at_origin(Error::Kind kind, const std::string& message) {
  const auto& origin = current_origin();
  throw origin ? Error(kind, message).at_node(origin->name, origin->op, "") : Error(kind, message);
}

Value expect_flag(Value condition) {
  if (condition.type() != Type{DType::Bool}) {
    throw_at_origin(Error::Kind::BadInput,
                    "a condition must be a bool scalar, not " + to_string(condition.type()));
  }
  return condition;
}

// Runs `build`, and returns the error instead if that finds the model at fault.
std::optional<Error> fault_in(FunctionRef<void()> build) {
  try {
    build();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    return error;
  }
}

// Makes the run fail with the error, at the same node, unless the condition holds.
void postpone(const Error& error, Value condition) {
  const OriginScope scope(error.node().empty() ? current_origin()
                                               : std::make_shared<Origin>(Origin{error.node(), error.op()}));
  check(condition, error.message());
}

bool are_equal_constants(Value a, Value b) {
  const Tensor *x = a.constant(), *y = b.constant();
  if (!x || !y || a.type() != b.type()) return false;
  return x->bytes() == y->bytes() ||
         (is_plain(x->dtype()) && std::memcmp(x->bytes(), y->bytes(), x->byte_size()) == 0);
}

Values add_with_regions(const Op& op, Values inputs, std::vector<Type> types,
                        std::initializer_list<Region> regions) {
  std::vector<GraphPtr> graphs;
  for (const Region& region : regions) {
    graphs.push_back(region.graph);
    inputs.insert(inputs.end(), region.captures.begin(), region.captures.end());
  }
  return Builder::current().add(op, std::move(inputs), std::move(types), std::move(graphs));
}

Region trace_branch(Branch branch) {
  Builder builder;
  return builder.finish(branch());
}

// The result of a branch as an outer value, if it is only passed through.
Value passed_through(const Region& branch, int index) {
  const Node& node = *branch.graph->results[index].node;
  return node.kind() == Kind::Param ? branch.captures[node.id] : Value();
}

Values add_if(Value condition, const Region& first, const Region& second) {
  const Values &a = first.graph->results, &b = second.graph->results;
  if (a.size() != b.size())
    throw_at_origin(Error::Kind::BadInput, "the branches differ in their number of results");
  std::vector<Type> types;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::optional<Type> joined = join(a[i].type(), b[i].type());
    if (!joined) {
      throw_at_origin(
          a[i].dtype() == b[i].dtype() ? Error::Kind::NeedsStatic : Error::Kind::Unsupported,
          fmt::format("one branch gives {} and the other {}, so the choice must be known before the run",
                      to_string(a[i].type()), to_string(b[i].type())));
    }
    types.push_back(*joined);
  }
  Values results = add_with_regions(If{}, {condition}, std::move(types), {first, second});
  for (int i = 0; i < results.size(); ++i) {
    if (const Value same = passed_through(first, i); same && same == passed_through(second, i))
      results[i] = same;
    if (are_equal_constants(a[i], b[i])) results[i] = constant(*a[i].constant());
  }
  return results;
}

// For each loop value, the type with which it is carried, or nothing while it seems never to change.
using Carried = std::vector<std::optional<Type>>;

// Finds a loop's types by assuming the best and retracing the body until it agrees. An assumption always
// holds for the first iteration, so an error under it is one that entering the loop would raise.
class LoopBuilder {
 public:
  LoopBuilder(const Values& initial, Condition condition, Body body)
      : initial_(initial), condition_(condition), body_(body), carried_(initial.size()) {
    ++t_depth;
  }
  ~LoopBuilder() {
    if (--t_depth == 0) t_settled.clear();
  }
  LoopBuilder(const LoopBuilder&) = delete;
  LoopBuilder& operator=(const LoopBuilder&) = delete;

  Values build(bool expect_change) {
    if (is_never_entered()) return initial_;
    Region body;
    const std::optional<Error> fault = fault_in([&] {
      for (size_t i = 0; expect_change && i < initial_.size(); ++i) carried_[i] = initial_[i].type();
      body = settle();
      if (expect_change && carries_in_vain(*body.graph)) {
        carried_.assign(initial_.size(), std::nullopt);
        body = settle();
      }
    });
    if (fault) {
      postpone(*fault, ~expect_flag(condition_(initial_)));
      return initial_;
    }

    std::vector<Type> types;
    for (const auto& type : carried_) {
      if (type) types.push_back(*type);
    }
    const Values finals = add_with_regions(While{}, only_carried(initial_), types, {trace_condition(), body});
    Values results = initial_;
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (carried_[i]) results[i] = finals[next++];
    }
    return results;
  }

 private:
  Values arguments(Builder& builder) const {
    Values values = initial_;
    for (size_t i = 0; i < values.size(); ++i) {
      if (carried_[i]) values[i] = builder.add_param(*carried_[i]);
    }
    return values;
  }

  Values only_carried(const Values& values) const {
    Values kept;
    for (size_t i = 0; i < values.size(); ++i) {
      if (carried_[i]) kept.push_back(values[i]);
    }
    return kept;
  }

  Region trace_condition() const {
    Builder builder;
    return builder.finish({expect_flag(condition_(arguments(builder)))});
  }

  bool is_never_entered() const {
    const Region first = trace_condition();
    const Tensor* answer = first.graph->results[0].constant();
    return answer && !answer->item<bool>() && std::ranges::none_of(first.graph->nodes, [](const auto& node) {
             return node->has_side_effects();
           });
  }

  static bool carries_in_vain(const Graph& body) {
    for (size_t i = 0; i < body.results.size(); ++i) {
      if (body.results[i] == body.params[i]) return true;
    }
    return false;
  }

  // Returns whether the assumption about a value had to be given up to admit `next`.
  bool widen(size_t i, const Type& next) {
    const std::optional<Type> joined = join(carried_[i].value_or(initial_[i].type()), next);
    if (!joined) {
      throw_at_origin(Error::Kind::Unsupported,
                      fmt::format("a loop value must keep its dtype and rank, but goes from {} to {}",
                                  to_string(initial_[i].type()), to_string(next)));
    }
    return std::exchange(carried_[i], joined) != joined;
  }

  Region settle() {
    Carried* settled = t_depth > kFreelyRetraced && current_origin()
                           ? &t_settled[{t_depth, current_origin()->name}]
                           : nullptr;
    for (size_t i = 0; settled && settled->size() == carried_.size() && i < carried_.size(); ++i) {
      if (const auto& type = (*settled)[i]; type && join(*type, initial_[i].type())) widen(i, *type);
    }
    while (true) {
      Builder builder;
      const Values next = body_(arguments(builder));
      if (next.size() != initial_.size()) {
        throw_at_origin(Error::Kind::Unsupported, "a loop's body must return as many values as it takes");
      }
      bool widened = false;
      for (size_t i = 0; i < next.size(); ++i) {
        const bool is_invariant =
            !carried_[i] && (builder.localize(next[i]) == builder.localize(initial_[i]) ||
                             are_equal_constants(next[i], initial_[i]));
        if (!is_invariant) widened |= widen(i, next[i].type());
      }
      if (widened) continue;
      if (settled) *settled = carried_;
      return builder.finish(only_carried(next));
    }
  }

  // Retracing takes time exponential in the depth of a nest, so deep loops resume from their last answer.
  static constexpr int kFreelyRetraced = 3;
  static inline thread_local int t_depth = 0;
  static inline thread_local std::map<std::pair<int, std::string>, Carried> t_settled;

  const Values& initial_;
  Condition condition_;
  Body body_;
  Carried carried_;
};

Values replay_regions(const Node& node, const Values& inputs, Rule rule) {
  const auto run = [&](int region, Values arguments) {
    const auto captures = std::span(inputs).subspan(node.captures(region).data() - node.inputs.data());
    arguments.insert(arguments.end(), captures.begin(),
                     captures.begin() + node.regions[region]->capture_count);
    return replay(*node.regions[region], arguments, rule);
  };
  const Values operands(inputs.begin(), inputs.begin() + std::ssize(node.operands()));
  if (node.kind() == Kind::If)
    return if_else(operands[0], [&] { return run(0, {}); }, [&] { return run(1, {}); });
  if (const auto* op = node.op.get_if<Composite>()) {
    return composite(op->fn, operands, [&](const Values& params) { return run(0, params); });
  }
  const auto condition = [&](const Values& values) { return run(0, values)[0]; };
  const auto body = [&](const Values& values) { return run(1, values); };
  return rebuilt_loop(operands, condition, body);
}

Values copy(const Node& node, const Values& inputs, Rule rule) {
  if (node.regions.empty()) return emit(node.op, inputs);
  Values results = replay_regions(node, inputs, rule);
  // If the code that filled a list has turned out never to run, its readers still need the items' shape.
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& old = node.types[i];
    const bool is_ranked = old.form == Type::Form::List || !old.shape.empty();
    if (results[i].type().form == Type::Form::BlankList && is_ranked && results[i].shape() != old.shape) {
      results[i] = apply(ListNew{old.dtype, old.shape}, {apply(ListLength{}, {results[i]})});
    }
  }
  return results;
}

constexpr auto kNoRule = [](const Node&, const Values&) { return std::optional<Values>(); };

}  // namespace

Values if_else(Value condition, Branch then_branch, Branch else_branch) {
  if (const std::optional<int64_t> known = known_elements(expect_flag(condition))[0]) {
    return *known ? then_branch() : else_branch();
  }
  Region first, second;
  if (const auto fault = fault_in([&] { first = trace_branch(then_branch); })) {
    postpone(*fault, ~condition);
    return else_branch();
  }
  if (const auto fault = fault_in([&] { second = trace_branch(else_branch); })) {
    postpone(*fault, condition);
    return replay(*first.graph, first.captures);
  }
  return add_if(condition, first, second);
}

Values while_loop(const Values& initial, Condition condition, Body body) {
  return LoopBuilder(initial, condition, body).build(false);
}

Values rebuilt_loop(const Values& initial, Condition condition, Body body) {
  return LoopBuilder(initial, condition, body).build(true);
}

Values composite(CompositeFn fn, const Values& operands, Body definition) {
  const Region region = [&] {
    Builder builder(Builder::Outer::OnlyConstants);
    Values params;
    // Folding would leave a layer's definition with a copy of its weights that is four times as large.
    const bool is_layer = is_one_of(fn, CompositeFn::IntegerLayer, CompositeFn::QuantizedLayer);
    for (Value operand : operands)
      params.push_back(is_layer ? builder.add_param(operand.type()) : builder.add_param_like(operand));
    return builder.finish(definition(params));
  }();
  std::vector<Type> types;
  for (Value result : region.graph->results) types.push_back(result.type());
  return add_with_regions(Composite{fn}, operands, std::move(types), {region});
}

Values replay(const Graph& graph, const Values& arguments, Rule rule) {
  if (arguments.size() != graph.params.size()) {
    fail("a graph takes {} arguments, but got {}", graph.params.size(), arguments.size());
  }
  Values copies = arguments;
  copies.resize(graph.value_count);
  const auto look_up = [&](const Values& values) {
    Values found;
    found.reserve(values.size());
    for (Value value : values) found.push_back(copies[value.id()]);
    return found;
  };
  for (const auto& node : std::span(graph.nodes).subspan(arguments.size())) {
    const OriginScope scope(node->origin ? node->origin : current_origin());
    const Values inputs = look_up(node->inputs);
    std::optional<Values> results = rule(*node, inputs);
    if (!results) results = copy(*node, inputs, rule);
    if (results->size() != node->types.size()) throw std::logic_error("a rule changed the number of results");
    std::ranges::copy(*results, copies.begin() + node->first_value_id);
  }
  return look_up(graph.results);
}

Values replay(const Graph& graph, const Values& arguments) { return replay(graph, arguments, kNoRule); }

Values replay(const Node& node, const Values& inputs) {
  const OriginScope scope(node.origin ? node.origin : current_origin());
  return copy(node, inputs, kNoRule);
}

}  // namespace thaw::ir
