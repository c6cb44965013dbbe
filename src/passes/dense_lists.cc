// A list whose length and item shape are known becomes one tensor, so that a loop over it allocates nothing.

#include <map>

#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

// Unset items take no memory in a list, but they do in a tensor.
constexpr int64_t kMaxElements = int64_t{1} << 27;
// Up to this size it does not matter if a tensor is copied on every update.
constexpr int64_t kCheapElements = 4096;
constexpr int kFewUpdates = 4;

// The list values that flow into one another, and so must all be dense or none.
struct Family {
  int parent;
  bool is_possible = true;
  std::optional<Shape> item;
  int64_t length = kUnknown;
  int copying_updates = 0;  // Those that are not made in place, on a value that a loop carries.
};

class Families {
 public:
  explicit Families(const Graph& graph) {
    link(graph);
    for (const Values& ends : {graph.params, graph.results}) {
      for (Value value : ends) {
        if (value.type().is_list()) family(value).is_possible = false;
      }
    }
    examine(graph, false);
  }

  // The shape of the tensor that replaces the list, if one does.
  std::optional<Shape> dense_shape(Value list) { return dense_shape(family(list)); }

  bool any_dense() {
    return std::ranges::any_of(families_,
                               [&](const Family& family) { return dense_shape(family).has_value(); });
  }

 private:
  static std::optional<Shape> dense_shape(const Family& family) {
    if (!family.is_possible || !family.item || family.length <= 0) return {};
    const int64_t item_size = element_count(*family.item);
    const int64_t limit = family.copying_updates > kFewUpdates ? kCheapElements : kMaxElements;
    if (item_size <= 0 || item_size > limit / family.length) return {};
    Shape shape = *family.item;
    shape.insert(shape.begin(), family.length);
    return shape;
  }

  Family& family(Value list) {
    const auto [entry, is_new] =
        numbers_.try_emplace({list.node, list.index}, static_cast<int>(families_.size()));
    if (is_new) families_.push_back({entry->second});
    int number = entry->second;
    while (families_[number].parent != number) {
      number = families_[number].parent = families_[families_[number].parent].parent;
    }
    return families_[number];
  }

  void unite(std::span<const Value> some, std::span<const Value> others) {
    for (size_t i = 0; i < some.size(); ++i) {
      if (!some[i].type().is_list()) continue;
      const int root = family(some[i]).parent;
      family(others[i]).parent = root;
    }
  }

  void link(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      Values results;
      for (int i = 0; i < node->types.size(); ++i) results.push_back(node->result(i));
      if (node->kind() == Kind::ListSet) unite(results, node->inputs);
      for (int i = 0; i < node->regions.size(); ++i) {
        const Graph& region = *node->regions[i];
        link(region);
        unite(node->captures(i), std::span(region.params).last(region.capture_count));
        if (node->kind() != Kind::If) unite(node->operands(), region.params);
        if (node->kind() != Kind::While || i == 1) unite(results, region.results);
      }
      if (node->kind() == Kind::While) unite(results, node->inputs);
    }
  }

  void note_item(Family& family, const Shape& shape) {
    family.is_possible &= family.item.value_or(shape) == shape;
    family.item = shape;
  }

  void note_list(Value list, bool in_loop) {
    const Node& node = *list.node;
    const Type& type = list.type();
    Family& own = family(list);
    own.is_possible &= is_plain(type.dtype) && type.length != kUnknown &&
                       (own.length == kUnknown || own.length == type.length) &&
                       node.kind() != Kind::ListResize && node.kind() != Kind::Host;
    own.length = type.length;
    if (type.form == Type::Form::List) note_item(own, type.shape);
    if (node.kind() == Kind::ListSet && !in_loop) ++own.copying_updates;
    const bool is_handed_down =
        node.kind() == Kind::While && in_loop && node.inputs[list.index].node->kind() != Kind::ListNew;
    if (node.kind() == Kind::If || is_handed_down) own.copying_updates += kFewUpdates + 1;
  }

  void note_reader(const Node& node, Value list) {
    const Shape& result = node.types.empty() ? list.shape() : node.types[0].shape;
    switch (node.kind()) {
      case Kind::ListGet: return note_item(family(list), result);
      case Kind::ListStack: return note_item(family(list), {result.begin() + 1, result.end()});
      case Kind::ListSet:
      case Kind::If:
      case Kind::While: return;
      default: family(list).is_possible = false;
    }
  }

  void examine(const Graph& graph, bool in_loop) {
    for (const auto& node : graph.nodes) {
      for (int i = 0; i < node->types.size(); ++i) {
        if (node->types[i].is_list()) note_list(node->result(i), in_loop);
      }
      for (Value input : node->inputs) {
        if (input.type().is_list()) note_reader(*node, input);
      }
      for (const GraphPtr& region : node->regions) examine(*region, in_loop || node->kind() == Kind::While);
    }
  }

  std::map<std::pair<const Node*, int>, int> numbers_;
  std::vector<Family> families_;
};

Value dense_op(const Node& old, const Values& in, const Shape& shape) {
  switch (old.kind()) {
    case Kind::ListNew: return zeros(old.types[0].dtype, indices(shape));
    case Kind::ListGet: return squeeze(slice_axis(in[0], 0, in[1], index(1)), 0);
    case Kind::ListSet: {
      const Value starts = make_shape({in[1], indices(Shape(shape.size() - 1))});
      return apply(UpdateSlice{Shape(shape.size(), 1)}, {in[0], expand_dims(in[2], 0), starts});
    }
    default: return in[0];  // ListFrom and ListStack.
  }
}

}  // namespace

GraphPtr make_lists_dense(GraphPtr graph, const Folding& folding) {
  Families families(*graph);
  if (!families.any_dense()) return graph;
  return rebuild(*graph, folding, [&](const Node& old, const Values& inputs) -> std::optional<Values> {
    if (old.family() != ir::Family::List || old.kind() == Kind::ListConcat) return {};
    const auto shape = families.dense_shape(old.types[0].is_list() ? old.result() : old.inputs[0]);
    if (!shape) return {};
    return Values{dense_op(old, inputs, *shape)};
  });
}

}  // namespace thaw::passes
