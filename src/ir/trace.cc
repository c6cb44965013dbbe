#include "ir/trace.h"

#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/stop.h"
#include "ir/build.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/text.h"

namespace thaw::ir {
namespace {

thread_local Builder* t_builder = nullptr;
thread_local std::shared_ptr<const Origin> t_origin;

bool all_are(Value x, int64_t number) {
  if (!x.type().is_static() || (!x.constant() && x.node->partly_known.empty())) return false;
  return std::ranges::all_of(known_elements(x), [number](const auto& element) { return element == number; });
}

bool is_shape_of(Value shape, Value x) {
  return shape.node->kind() == Kind::ShapeOf && shape.node->inputs[0] == x;
}

// The operand that the op would return as it is, if there is one.
Value unchanged_operand(const Op& op, const Values& in, const Type& result) {
  const auto keeps_type = [&](int i) { return result.is_static() && in[i].type() == result; };
  const auto first_if = [&](bool is_same) { return is_same ? in[0] : Value(); };
  const auto are_unit = [](const Shape& steps) { return std::ranges::count(steps, 1) == std::ssize(steps); };
  switch (op.kind()) {
    case Kind::Cast:
    case Kind::Bitcast: return first_if(in[0].dtype() == result.dtype);
    case Kind::Transpose: return first_if(std::ranges::is_sorted(op.get<Transpose>().permutation));
    case Kind::Reshape:
    case Kind::Broadcast: return first_if(keeps_type(0) || is_shape_of(in[1], in[0]));
    case Kind::Slice: return first_if(keeps_type(0) && all_are(in[1], 0) && are_unit(op.get<Slice>().steps));
    case Kind::Pad: return first_if(all_are(in[1], 0));
    case Kind::Concat: return first_if(in.size() == 1);
    case Kind::Reduce: return first_if(op.get<Reduce>().axes.empty());
    case Kind::Select: {
      if (in[0].rank() > 0 || !in[0].constant()) return {};
      const int taken = all_are(in[0], 1) ? 1 : 2;
      return keeps_type(taken) || in[3 - taken].rank() == 0 ? in[taken] : Value();
    }
    case Kind::Binary: {
      const BinaryFn fn = op.get<Binary>().fn;
      if (result.dtype != DType::Bool || (fn != BinaryFn::And && fn != BinaryFn::Or)) return {};
      const auto is_neutral = [&](Value x) { return x.rank() == 0 && all_are(x, fn == BinaryFn::And); };
      return is_neutral(in[0]) ? in[1] : first_if(is_neutral(in[1]));
    }
    default: return {};
  }
}

// With an input of unknown shape, the node would still be a check.
bool computes_nothing(const Node& node) {
  return node.types.size() == 1 && node.types[0].is_static() && element_count(node.types[0].shape) == 0 &&
         std::ranges::all_of(node.inputs, &Type::is_static, &Value::type) && node.is_pure();
}

std::vector<Type> infer_at_origin(const Op& op, const Values& inputs) {
  try {
    if (std::ranges::count(inputs, Value()) > 0) fail("{} lacks an operand", name_of(op.kind()));
    return infer(op, inputs);
  } catch (const Error& error) {
    if (!t_origin) throw;
    std::vector<Type> types;
    for (Value input : inputs) {
      if (input) types.push_back(input.type());
    }
    throw error.at_node(t_origin->name, t_origin->op, to_string(types));
  }
}

bool gives_list(const Node& node) { return std::ranges::any_of(node.types, &Type::is_list); }

}  // namespace

Builder::Builder(const Folding& folding) : interrupted_(t_builder), folding_(folding) { t_builder = this; }

Builder::Builder(Outer outer)
    : interrupted_(&current()),
      parent_(interrupted_),
      folding_(parent_->folding_),
      outer_(outer),
      depth_(parent_->depth_ + 1) {
  if (depth_ > kMaxNesting) unsupported("loops and branches are nested more than {} deep", kMaxNesting);
  t_builder = this;
}

Builder::~Builder() { t_builder = interrupted_; }

Builder& Builder::current() {
  if (!t_builder) throw std::logic_error("a graph can be built only inside ir::trace");
  return *t_builder;
}

Node& Builder::append(Node node) {
  node.graph = graph_.get();
  node.id = static_cast<int>(graph_->nodes.size());
  node.first_value_id = graph_->value_count;
  graph_->value_count += static_cast<int>(node.types.size());
  return *graph_->nodes.emplace_back(std::make_unique<Node>(std::move(node)));
}

Value Builder::add_param(const Type& type) {
  return graph_->params.emplace_back(append({.op = Param{type}, .types = {type}}).result());
}

Value Builder::add_param_like(Value outer) {
  const Value param = add_param(outer.type());
  Node& node = *graph_->nodes.back();
  if (outer.constant()) node.known = {*outer.constant()};
  node.partly_known = outer.node->partly_known;
  return param;
}

Value Builder::add_constant(Tensor tensor) {
  const Type type = type_of(tensor);
  return append({.op = Const{std::move(tensor)}, .types = {type}, .origin = t_origin}).result();
}

Value Builder::localize(Value value) {
  if (value.node->graph == graph_.get()) return value;
  Value& local = localized_[{value.node, value.index}];
  if (local) return local;
  if (value.node->kind() == Kind::Const || (outer_ == Outer::OnlyConstants && value.constant())) {
    return local = add_constant(*value.constant());
  }
  if (outer_ == Outer::OnlyConstants)
    throw std::logic_error("a value is used outside the graph that defines it");

  // Seen from a deeper region, the value and the parent's capture of it are two names for one thing.
  const Value outer = parent_->localize(value);
  if (outer != value) return local = localize(outer);
  captures_.push_back(outer);
  return local = add_param_like(outer);
}

std::optional<std::vector<Tensor>> Builder::fold(const Node& node) const {
  if (!folding_.evaluate || node.kind() == Kind::Const || (gives_list(node) && !folding_.lists) ||
      !std::ranges::all_of(node.inputs, &Value::constant) || !node.is_pure()) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs;
  for (Value input : node.inputs) inputs.push_back(*input.constant());
  return folding_.evaluate(node, inputs);
}

Values Builder::add(const Op& op, Values inputs, std::vector<Type> types, std::vector<GraphPtr> regions) {
  poll_stop();
  for (Value& input : inputs) input = localize(input);
  Node node{op, std::move(inputs), std::move(types), std::move(regions), t_origin};
  Values results;
  if (auto folded = fold(node)) {
    if (!folding_.keep_nodes && !gives_list(node)) {
      for (Tensor& tensor : *folded) results.push_back(add_constant(std::move(tensor)));
      return results;
    }
    node.known = std::move(*folded);
    for (size_t i = 0; i < node.known.size(); ++i) {
      if (!node.types[i].is_list()) node.types[i] = type_of(node.known[i]);
    }
  } else if (folding_.evaluate && computes_nothing(node)) {
    return {add_constant(Tensor(node.types[0].dtype, node.types[0].shape))};
  } else {
    node.partly_known = infer_elements(node);
    if (folding_.evaluate && !node.partly_known.empty() &&
        std::ranges::count(node.partly_known, std::optional<int64_t>()) == 0) {
      std::vector<int64_t> values;
      for (const auto& element : node.partly_known) values.push_back(*element);
      return {add_constant(convert(Tensor::of(node.types[0].shape, values), node.types[0].dtype))};
    }
  }
  const Node& added = append(std::move(node));
  for (int i = 0; i < added.types.size(); ++i) results.push_back(added.result(i));
  return results;
}

Region Builder::finish(const Values& results) {
  for (Value result : results) {
    if (!result) throw std::logic_error("a graph lacks a result");
    graph_->results.push_back(localize(result));
  }
  graph_->capture_count = static_cast<int>(captures_.size());
  const std::vector<bool> remains = prune(*graph_);
  Region region{graph_};
  for (size_t i = 0; i < captures_.size(); ++i) {
    if (remains[remains.size() - captures_.size() + i]) region.captures.push_back(captures_[i]);
  }
  return region;
}

const std::shared_ptr<const Origin>& current_origin() { return t_origin; }

OriginScope::OriginScope(std::shared_ptr<const Origin> origin)
    : previous_(std::exchange(t_origin, std::move(origin))) {}

OriginScope::~OriginScope() { t_origin = std::move(previous_); }

GraphPtr trace(std::span<const Type> params, const Folding& folding, Body body) {
  Builder builder(folding);
  Values arguments;
  for (const Type& type : params) arguments.push_back(builder.add_param(type));
  return builder.finish(body(arguments)).graph;
}

Values emit(const Op& op, const Values& inputs) {
  if (op.kind() == Kind::Param) throw std::logic_error("parameters come from ir::trace");
  std::vector<Type> types = infer_at_origin(op, inputs);
  if (op.kind() == Kind::Check && all_are(inputs[0], 1)) return {};
  if (types.size() == 1) {
    if (const Value same = unchanged_operand(op, inputs, types[0])) return {same};
  }
  if (op.kind() == Kind::ShapeOf && inputs[0].type().is_static()) return {indices(inputs[0].shape())};
  if (op.kind() == Kind::Reshape && inputs[0].node->kind() == Kind::Reshape && types[0].is_static()) {
    // With unknown sizes, the first reshape is also a check.
    const Value source = inputs[0].node->inputs[0];
    if (source.type().is_static() && inputs[0].type().is_static())
      return emit(op, {source, indices(types[0].shape)});
  }
  return Builder::current().add(op, inputs, std::move(types));
}

}  // namespace thaw::ir
