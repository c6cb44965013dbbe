#include "passes/passes.h"

#include "base/convert.h"
#include "ir/custom_gradient.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

// Small constants are told apart by their elements. For a large one this is empty, and its address counts.
std::string_view identity_of(const Tensor& tensor) {
  constexpr size_t kSmall = 128;
  const bool is_small = is_plain(tensor.dtype()) && tensor.byte_size() <= kSmall;
  return {reinterpret_cast<const char*>(tensor.bytes()), is_small ? tensor.byte_size() : 0};
}

bool are_same(Value a, Value b) {
  if (a.node->kind() != Kind::Const || b.node->kind() != Kind::Const) return a == b;
  const std::string_view x = identity_of(*a.constant()), y = identity_of(*b.constant());
  return a.type() == b.type() && (x.empty() ? x.data() == y.data() : x == y);
}

size_t hash_of(Value x) {
  if (x.node->kind() != Kind::Const) return std::hash<const void*>()(x.node) + x.index;
  const std::string_view elements = identity_of(*x.constant());
  return elements.empty() ? std::hash<const void*>()(elements.data())
                          : std::hash<std::string_view>()(elements);
}

// The composites that a back end may have a kernel for, besides the quantised ops.
constexpr CompositeFn kKept[] = {CompositeFn::Softmax, CompositeFn::LogSoftmax, CompositeFn::Dropout,
                                 CompositeFn::Adam,    CompositeFn::Lstm,       CompositeFn::LstmGradient};

enum class Stage : uint8_t {
  AnyShapes,
  KnownShapes,  // Composites are inlined, but for those that a rule or a back end looks for.
  Last,         // What is left of the block composites is inlined too.
};

// All the rules that look at one node and what feeds it.
class LocalRules {
 public:
  explicit LocalRules(Stage stage) : stage_(stage) {}

  std::optional<Values> operator()(const Node& old, const Values& inputs) const {
    // A loop's body is copied several times, and the values of one copy mean nothing in the next.
    if (old.id == old.graph->params.size()) sweeps_.insert_or_assign(old.graph, Sweep(*old.graph));
    Sweep& sweep = sweeps_.at(old.graph);

    if (old.kind() == Kind::Composite) return rewrite_composite(old, inputs);
    if (custom_gradient_of(old)) return Values(inputs.begin(), inputs.begin() + std::ssize(old.types));
    if (!old.regions.empty() || std::ranges::all_of(inputs, &Value::constant)) return std::nullopt;
    Value result = simplify_plumbing(sweep, old, inputs);
    if (!result) result = fold_padding(old, inputs);
    if (!result) result = sink_transposes(sweep, old, inputs);
    if (!result) result = sink_reshapes(sweep, old, inputs);
    if (!result && stage_ == Stage::Last) result = transpose_as_reshape(old, inputs);
    return result ? Values{result} : sweep.emit(old.op, inputs);
  }

 private:
  std::optional<Values> rewrite_composite(const Node& old, const Values& inputs) const {
    const CompositeFn fn = old.op.get<Composite>().fn;
    if (stage_ == Stage::AnyShapes || std::ranges::count(kKept, fn) > 0) return std::nullopt;
    if (is_quantized_op(fn)) {
      const Value table = tabulate(old, inputs);
      return table ? Values{table} : replay(old, inputs);
    }
    if (stage_ == Stage::KnownShapes &&
        (is_composite(old, CompositeFn::SpaceToBatch) || is_composite(old, CompositeFn::BatchToSpace))) {
      // Copying it first checks the operands.
      const Values copied = replay(old, inputs);
      const Value dilated = recover_dilation(old, inputs);
      return dilated ? Values{dilated} : copied;
    }
    return replay(*old.regions[0], inputs, *this);
  }

  Stage stage_;
  mutable std::unordered_map<const Graph*, Sweep> sweeps_;
};

}  // namespace

std::optional<Shape> constant_integers(Value x) {
  return x.constant() ? std::optional(to_integers(*x.constant())) : std::nullopt;
}

GraphPtr rebuild(const Graph& graph, const Folding& folding, Rule rule) {
  std::vector<Type> params;
  for (Value param : graph.params) params.push_back(param.type());
  return trace(params, folding, [&](const Values& arguments) { return replay(graph, arguments, rule); });
}

Sweep::Sweep(const Graph& graph) : uses_(count_uses(graph)), leads_to_transpose_(graph.nodes.size()) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Kind kind = (*node)->kind();
    const bool lets_through =
        is_pointwise(kind) || kind == Kind::Pad || kind == Kind::Concat || kind == Kind::Slice;
    const bool absorbs = kind == Kind::Transpose || kind == Kind::Reduce;
    if (!absorbs && !(lets_through && leads_to_transpose_[(*node)->id])) continue;
    for (Value input : (*node)->inputs) leads_to_transpose_[input.node->id] = true;
  }
}

Values Sweep::emit(const Op& op, const Values& inputs) {
  if (!is_primitive(op.kind())) return ir::emit(op, inputs);
  Values& results = made_[{op, inputs}];
  if (results.empty()) results = ir::emit(op, inputs);
  return results;
}

bool Sweep::has(const Op& op, const Values& inputs) const { return made_.contains({op, inputs}); }

bool Sweep::Application::operator==(const Application& other) const {
  return op == other.op && std::ranges::equal(inputs, other.inputs, are_same);
}

size_t Sweep::Hash::operator()(const Application& application) const {
  auto hash = static_cast<size_t>(application.op.kind());
  for (Value input : application.inputs) hash = hash * 31 + hash_of(input);
  return hash;
}

GraphPtr simplify(const Graph& graph, const Folding& folding) {
  return rebuild(graph, folding, LocalRules(Stage::AnyShapes));
}

GraphPtr specialize(const Graph& graph, std::span<const Type> params, const Folding& folding) {
  GraphPtr result = trace(params, folding, [&](const Values& arguments) {
    return replay(graph, arguments, LocalRules(Stage::KnownShapes));
  });
  result = make_lists_dense(std::move(result), folding);
  result = optimize_loops(std::move(result), folding);
  return rebuild(*result, folding, LocalRules(Stage::Last));
}

}  // namespace thaw::passes
