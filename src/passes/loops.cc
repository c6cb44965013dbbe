// Work moves out of loops: what is the same in every iteration, and products of the rows of a sequence with
// fixed weights, which are faster as one large product. Counters that run in step become one.

#include "ir/state.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

// Beyond this, a sequence's projection would leave the caches, and its batch keeps a kernel busy anyway.
constexpr int64_t kMaxProjected = int64_t{1} << 24;
// A loop that may stop early wastes the rest of the projection.
constexpr int64_t kMaxSpeculativeRows = 1024;

std::optional<int64_t> integer_scalar(Value x) {
  const bool is_counter_type =
      (x.dtype() == DType::I32 || x.dtype() == DType::I64) && x.type() == Type{x.dtype()};
  return is_counter_type ? known_elements(x)[0] : std::nullopt;
}

// The values that a loop changes by a constant step.
class Counters {
 public:
  explicit Counters(const Node& loop) : loop_(loop), steps_(loop.types.size()) {
    const Graph& body = *loop.regions[1];
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Node& update = *body.results[i].node;
      const auto* op = update.op.get_if<Binary>();
      if (!op || loop.types[i].rank() > 0 || (op->fn != BinaryFn::Add && op->fn != BinaryFn::Sub)) continue;
      const int own = op->fn == BinaryFn::Add && update.inputs[1] == body.params[i];
      const std::optional<int64_t> step = integer_scalar(update.inputs[1 - own]);
      if (update.inputs[own] != body.params[i] || !step || *step == INT64_MIN) continue;
      steps_[i] = op->fn == BinaryFn::Add ? *step : -*step;
    }
    trips_ = count_trips(loop.regions[0]->results[0], kMaxConjuncts);
  }

  bool is_counter(int i) const { return i < steps_.size() && steps_[i] != 0; }
  std::optional<int64_t> trips() const { return trips_; }

  // The first loop value that always equals value i.
  int representative(int i) const {
    for (int j = 0; j < i && is_counter(i); ++j) {
      const bool starts_alike = loop_.inputs[j] == loop_.inputs[i] || (start(i) && start(i) == start(j));
      if (steps_[j] == steps_[i] && loop_.types[j] == loop_.types[i] && starts_alike) return j;
    }
    return i;
  }

  // Counter i after so many iterations, unless it is unknown or wraps around.
  std::optional<int64_t> after(int i, int64_t trips) const {
    if (!is_counter(i) || !start(i)) return {};
    const __int128 value = *start(i) + __int128{steps_[i]} * trips;
    const int64_t limit = loop_.types[i].dtype == DType::I32 ? INT32_MAX : INT64_MAX;
    return value <= limit && value >= -limit - 1 ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
  }

 private:
  static constexpr int kMaxConjuncts = 4;

  std::optional<int64_t> start(int i) const { return integer_scalar(loop_.inputs[i]); }

  std::optional<int64_t> count_trips(Value condition, int depth) const {
    const Node& node = *condition.node;
    if (const auto* op = node.op.get_if<Binary>(); op && op->fn == BinaryFn::And && depth > 0) {
      const auto a = count_trips(node.inputs[0], depth - 1), b = count_trips(node.inputs[1], depth - 1);
      return a && b ? std::min(a, b) : std::nullopt;
    }
    const auto* op = node.op.get_if<Compare>();
    if (!op || is_equality(op->fn)) return {};
    // Parameters come first, so a node's id is also its position among them.
    const int i = node.inputs[0].node->id;
    const std::optional<int64_t> bound = integer_scalar(node.inputs[1]);
    const int direction = is_one_of(op->fn, CompareFn::Less, CompareFn::LessEqual) ? 1 : -1;
    if (!bound || !is_counter(i) || !start(i) || (steps_[i] > 0) != (direction > 0)) return {};
    const bool is_inclusive = op->fn == CompareFn::LessEqual || op->fn == CompareFn::GreaterEqual;
    const __int128 distance = (__int128{*bound} - *start(i)) * direction + is_inclusive,
                   step = std::abs(steps_[i]);
    const __int128 trips = distance > 0 ? (distance + step - 1) / step : 0;
    if (trips > INT64_MAX || !after(i, static_cast<int64_t>(trips))) return {};
    return static_cast<int64_t>(trips);
  }

  const Node& loop_;
  Shape steps_;
  std::optional<int64_t> trips_;
};

// Whether the node, given inputs of these types, succeeds on all of them.
bool is_total(const Node& node) {
  if (!std::ranges::all_of(node.inputs, &Type::is_static, &Value::type) ||
      !std::ranges::all_of(node.types, &Type::is_static)) {
    return false;
  }
  switch (node.kind()) {
    case Kind::Binary: {
      const BinaryFn fn = node.op.get<Binary>().fn;
      return !can_fail_on_integers(fn) || !is_integer(node.types[0].dtype) ||
             integer_scalar(node.inputs[1]) > 0;
    }
    case Kind::Slice: return node.inputs[1].constant();
    case Kind::UpdateSlice: return node.inputs[2].constant();
    case Kind::Gather:
    case Kind::GatherNd:
    case Kind::Scatter: return false;
    case Kind::ReadVar: return node.op.get<ReadVar>().variable->is_initialized();
    default: return is_primitive(node.kind());
  }
}

// The slice that x is, if that is one position along one axis of a tensor, with whole rows.
const Node* as_row(Value x) {
  const Value sliced = x.node->kind() == Kind::Reshape ? x.node->inputs[0] : x;
  if (sliced.node->kind() != Kind::Slice || !x.type().is_static() || !sliced.type().is_static())
    return nullptr;
  const Value source = sliced.node->inputs[0];
  const Shape& steps = sliced.node->op.get<Slice>().steps;
  if (!source.type().is_static() || source.rank() < 2 || source.dim(-1) != x.dim(-1) || steps.back() != 1 ||
      sliced.dim(-1) != x.dim(-1) || element_count(x.shape()) == 0) {
    return nullptr;
  }
  return sliced.node;
}

class LoopRule {
 public:
  std::optional<Values> operator()(const Node& old, const Values& inputs) const {
    if (const auto hoisted = hoisted_.find(&old); hoisted != hoisted_.end()) return hoisted->second;
    if (const auto found = projections_.find(&old); found != projections_.end())
      return Values{assemble(old, found->second)};
    if (old.kind() == Kind::While) return rebuild_loop(old, inputs);
    if (!old.regions.empty()) return std::nullopt;
    const Values results = emit(old.op, inputs);
    if (old.kind() == Kind::Slice || old.kind() == Kind::Concat) latest_inputs_[&old] = inputs;
    return results;
  }

 private:
  // matmul(concat(parts), weights), as a sum over the parts.
  struct Projection {
    std::vector<std::pair<const Node*, Value>> rows;  // A part's slice, and the product of all its source.
    std::vector<int> others;                          // The parts that remain, and their weights.
    Value other_weights;
  };

  Values rebuild_loop(const Node& loop, const Values& inputs) const {
    const Counters counters(loop);
    Values captures[2];
    for (int i : {0, 1}) {
      const auto first = inputs.begin() + (loop.captures(i).data() - loop.inputs.data());
      captures[i].assign(first, first + loop.regions[i]->capture_count);
      const Values outside = hoist(loop, i, captures[i], i == 0 || counters.trips() > 0);
      if (i == 1) plan_projections(*loop.regions[1], outside, counters);
    }
    const int count = static_cast<int>(loop.types.size());
    const auto merged = [&](Values values) {
      for (int i = 0; i < count; ++i) values[i] = values[counters.representative(i)];
      return values;
    };
    const auto run = [&](int region, const Values& values) {
      Values arguments = merged(values);
      arguments.insert(arguments.end(), captures[region].begin(), captures[region].end());
      return replay(*loop.regions[region], arguments, *this);
    };
    Values results = merged(rebuilt_loop(
        {inputs.begin(), inputs.begin() + count}, [&](const Values& values) { return run(0, values)[0]; },
        [&](const Values& values) { return run(1, values); }));
    for (int i = 0; i < count && counters.trips(); ++i) {
      if (const auto last = counters.after(i, *counters.trips()))
        results[i] = cast(index(*last), loop.types[i].dtype);
    }
    return results;
  }

  // Adds the region's invariant nodes before the loop. Returns, by id, the outer value of each invariant.
  Values hoist(const Node& loop, int position, const Values& captures, bool is_entered) const {
    const Graph& region = *loop.regions[position];
    const bool has_effects = loop.has_side_effects();
    Values outside(region.value_count);
    std::ranges::copy(captures, outside.begin() + std::ssize(loop.types));
    for (const auto& node : std::span(region.nodes).subspan(region.params.size())) {
      Values inputs;
      for (Value input : node->inputs) inputs.push_back(outside[input.id()]);
      const bool is_constant = node->is_pure() || (node->kind() == Kind::ReadVar && !has_effects);
      // An op that can fail may move only if it would have run, and if no effect could tell when.
      const bool is_safe = is_total(*node) || (is_entered && !has_effects);
      if (!is_constant || !is_safe || std::ranges::count(inputs, Value()) > 0 ||
          std::ranges::any_of(node->types, &Type::is_list)) {
        continue;
      }
      const OriginScope scope(node->origin);
      const Values results =
          node->kind() == Kind::While ? rebuild_loop(*node, inputs) : replay(*node, inputs);
      std::ranges::copy(results, outside.begin() + node->first_value_id);
      hoisted_[node.get()] = results;
    }
    return outside;
  }

  void plan_projections(const Graph& body, const Values& outside, const Counters& counters) const {
    // Whether a value is plain arithmetic on counters, and so walks through a sequence and not a table.
    std::vector<bool> walks(body.value_count);
    const auto does_walk = [&](Value value) { return walks[value.id()] || outside[value.id()]; };
    const auto projectable = [&](Value x, int64_t width) -> const Node* {
      const Node* row = as_row(x);
      if (!row || !outside[row->inputs[0].id()] || !walks[row->inputs[1].id()]) return nullptr;
      const int64_t size = element_count(row->inputs[0].shape()), rows = size / element_count(x.shape());
      const bool pays = counters.trips() ? rows / 2 <= *counters.trips() : rows <= kMaxSpeculativeRows;
      return pays && width > 0 && size / x.dim(-1) <= kMaxProjected / width ? row : nullptr;
    };

    for (const auto& node : body.nodes) {
      const Kind kind = node->kind();
      if (counters.is_counter(node->id) ||
          ((is_pointwise(node->kind()) || kind == Kind::Reshape || kind == Kind::Concat) &&
           !outside[node->first_value_id] && std::ranges::all_of(node->inputs, does_walk))) {
        walks[node->first_value_id] = true;
      }
      const auto* op = node->op.get_if<MatMul>();
      const Value weights = op ? outside[node->inputs[1].id()] : Value();
      if (!weights || op->transpose_a || weights.rank() != 2 || !is_total(*node) ||
          size_of(weights.dtype()) < 4)
        continue;

      const Value x = node->inputs[0];
      const auto* join = x.node->op.get_if<Concat>();
      const bool has_parts = join && join->axis == x.rank() - 1 && is_total(*x.node) && !outside[x.id()];
      const Values parts = has_parts ? x.node->inputs : Values{x};
      std::vector<const Node*> rows;
      for (Value part : parts) rows.push_back(projectable(part, node->types[0].shape.back()));
      if (std::ranges::count(rows, nullptr) == std::ssize(rows)) continue;
      const OriginScope scope(node->origin);
      projections_[node.get()] =
          project(parts, rows, outside, op->transpose_b ? transpose(weights, {1, 0}) : weights);
    }
  }

  static Projection project(const Values& parts, const std::vector<const Node*>& rows, const Values& outside,
                            Value weights) {
    Projection projection;
    Values other_weights;
    int64_t offset = 0;
    for (int i = 0; i < parts.size(); offset += parts[i++].dim(-1)) {
      const Value share = slice_axis(weights, 0, index(offset), index(parts[i].dim(-1)));
      if (!rows[i]) {
        projection.others.push_back(i);
        other_weights.push_back(share);
        continue;
      }
      const Value sequence = outside[rows[i]->inputs[0].id()];
      Shape shape = sequence.shape();
      const Value product = matmul(reshape(sequence, indices({-1, shape.back()})), share);
      shape.back() = weights.dim(1);
      projection.rows.emplace_back(rows[i], reshape(product, indices(shape)));
    }
    if (!other_weights.empty()) projection.other_weights = concat(other_weights, 0);
    return projection;
  }

  Value assemble(const Node& product, const Projection& projection) const {
    Value sum;
    if (projection.other_weights) {
      Values parts;
      for (int i : projection.others) parts.push_back(latest_inputs_.at(product.inputs[0].node)[i]);
      sum = matmul(concat(parts, -1), projection.other_weights);
    }
    for (const auto& [row, whole] : projection.rows) {
      const OriginScope scope(row->origin);
      Shape sizes = row->types[0].shape;
      sizes.back() = whole.dim(-1);
      const Value part = apply(row->op, {whole, latest_inputs_.at(row)[1], indices(sizes)});
      const Value term = reshape(part, indices(product.types[0].shape));
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  // By old node. A loop inside another is copied several times, and each copy overwrites its entries.
  mutable std::unordered_map<const Node*, Values> hoisted_;
  mutable std::unordered_map<const Node*, Projection> projections_;
  mutable std::unordered_map<const Node*, Values> latest_inputs_;
};

bool has_loop(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    return node->kind() == Kind::While ||
           std::ranges::any_of(node->regions, [](const GraphPtr& region) { return has_loop(*region); });
  });
}

}  // namespace

GraphPtr optimize_loops(GraphPtr graph, const Folding& folding) {
  return has_loop(*graph) ? rebuild(*graph, folding, LoopRule()) : graph;
}

}  // namespace thaw::passes
