// Transposes and reshapes move towards the results. There they meet their inverses, which is how a
// channels-first network comes to run channels-last, and they no longer part a layer from its activation.

#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;
using Permutation = std::vector<int>;

const Permutation* permutation_of(Value x) {
  const auto* op = x.node->op.get_if<Transpose>();
  return op ? &op->permutation : nullptr;
}

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Permutation& order) {
  std::vector<T> result;
  for (int axis : order) result.push_back(items[axis]);
  return result;
}

Permutation inverse_of(const Permutation& order) {
  Permutation inverse(order.size());
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

bool moves_no_element(const Shape& shape, Permutation order) {
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(order);
}

Shape aligned(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Value transposed(Sweep& sweep, Value x, const Permutation& order) {
  const Permutation* earlier = permutation_of(x);
  return earlier ? sweep.apply(Transpose{permuted(*earlier, order)}, x.node->inputs)
                 : sweep.apply(Transpose{order}, {x});
}

// x in the layout from before a transposition by `order`, if that costs nothing at run time.
Value untransposed(Sweep& sweep, Value x, const Permutation& order) {
  const Permutation inverse = inverse_of(order);
  const Shape shape = aligned(x.shape(), order.size());
  if (element_count(shape) == 1) return x;
  if (x.rank() == order.size() && (permutation_of(x) || sweep.has(Transpose{inverse}, {x}))) {
    return transposed(sweep, x, inverse);
  }
  if (is_static(shape) && moves_no_element(shape, inverse))
    return reshape(x, indices(permuted(shape, inverse)));
  return x.constant() ? transpose(reshape(x, indices(shape)), inverse) : Value();
}

Value sink_through_reduce(Sweep& sweep, Reduce op, Value x, const Permutation& order) {
  for (int& axis : op.axes) axis = order[axis];
  std::sort(op.axes.begin(), op.axes.end());
  Permutation rest;
  for (int axis : order) {
    const auto place = std::ranges::lower_bound(op.axes, axis);
    if (op.keep_dims) {
      rest.push_back(axis);
    } else if (place == op.axes.end() || *place != axis) {
      rest.push_back(axis - static_cast<int>(place - op.axes.begin()));
    }
  }
  return transposed(sweep, sweep.apply(op, {x}), rest);
}

// Whether it is a scalar, or spans just the last axes of `whole` that make up so many channels.
bool is_per_channel(const Shape& shape, const Shape& whole, int64_t channels) {
  const auto first = std::ranges::find_if(shape, [](int64_t size) { return size != 1; });
  return first == shape.end() || (element_count(shape) == channels &&
                                  std::equal(first, shape.end(), whole.end() - (shape.end() - first)));
}

// If so, the old node's types are those of its copy.
bool is_unchanged(const Node& old, const Values& inputs) {
  return std::ranges::equal(old.inputs, inputs, {}, &Value::type, &Value::type);
}

}  // namespace

std::optional<std::vector<int>> source_axes(const Node& node) {
  if (const Permutation* order = permutation_of(node.result())) return *order;
  if (node.kind() != Kind::Reshape || !node.types[0].is_static() || !node.inputs[0].type().is_static())
    return {};
  const Shape &from = node.inputs[0].shape(), &to = node.types[0].shape;
  if (element_count(to) == 0) return {};
  std::vector<int> sources(to.size(), -1);
  for (int i = static_cast<int>(to.size()) - 1, j = static_cast<int>(from.size()) - 1; i >= 0 && j >= 0;) {
    if (to[i] == from[j]) {
      sources[i--] = j--;
    } else if (to[i] == 1 || from[j] == 1) {
      --(to[i] == 1 ? i : j);
    } else {
      return {};
    }
  }
  return sources;
}

Value sink_transposes(Sweep& sweep, const Node& old, const Values& inputs) {
  if (const auto* op = old.op.get_if<Transpose>()) {
    return permutation_of(inputs[0]) ? transposed(sweep, inputs[0], op->permutation) : Value();
  }
  const Kind kind = old.kind();
  const bool takes_all = is_pointwise(old.kind()) || kind == Kind::Concat;
  if (!takes_all && kind != Kind::Pad && kind != Kind::Slice && kind != Kind::Reduce) return {};

  // Sinking a transposition that has other readers makes a second one, which pays only if it can cancel.
  const Permutation* order = nullptr;
  for (size_t i = 0; i < (takes_all ? inputs.size() : 1) && !order; ++i) {
    const bool pays = sweep.is_private(old.inputs[i]) || kind == Kind::Reduce ||
                      (sweep.leads_to_transpose(old) && old.inputs[i].node->kind() != Kind::Param);
    if (pays && (kind == Kind::Reduce || inputs[i].rank() == old.types[0].rank()))
      order = permutation_of(inputs[i]);
  }
  if (!order) return {};
  ir::emit(old.op, inputs);  // An error should speak of the model's own layout.
  if (kind == Kind::Reduce)
    return sink_through_reduce(sweep, old.op.get<Reduce>(), inputs[0].node->inputs[0], *order);

  const Permutation inverse = inverse_of(*order);
  Values operands;
  for (Value input : inputs) {
    if (takes_all || operands.empty()) {
      input = untransposed(sweep, input, *order);
    } else if (input.rank() > 0) {  // Starts, sizes or paddings.
      input = gather(input, indices({inverse.begin(), inverse.end()}));
    }
    if (!input) return {};
    operands.push_back(input);
  }
  Op op = old.op;
  if (kind == Kind::Concat) op = Concat{(*order)[old.op.get<Concat>().axis]};
  if (kind == Kind::Slice) op = Slice{permuted(old.op.get<Slice>().steps, inverse)};
  return transposed(sweep, sweep.apply(op, operands), *order);
}

Value sink_reshapes(Sweep& sweep, const Node& old, const Values& inputs) {
  if (!is_pointwise(old.kind()) || !old.types[0].is_static() || !is_unchanged(old, inputs)) return {};
  const Shape& shape = old.types[0].shape;
  const Shape* source = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].node->kind() != Kind::Reshape || !sweep.is_private(old.inputs[i]) ||
        inputs[i].shape() != shape)
      continue;
    const Value layer = inputs[i].node->inputs[0];
    const Kind kind = layer.node->kind();
    if ((is_pointwise(kind) || is_one_of(kind, Kind::MatMul, Kind::Conv, Kind::ConvTranspose)) &&
        layer.type().is_static() && layer.rank() > 0) {
      source = &layer.shape();
    }
  }
  if (!source) return {};
  Values operands;
  for (Value input : inputs) {
    if (!input.type().is_static() ||
        (input.shape() != shape && !is_per_channel(input.shape(), shape, source->back())))
      return {};
    const Shape wanted =
        input.shape() == shape ? *source : Shape(input.rank() > 0, element_count(input.shape()));
    operands.push_back(reshape(input, indices(wanted)));
  }
  return reshape(sweep.apply(old.op, operands), indices(shape));
}

Value transpose_as_reshape(const Node& old, const Values& inputs) {
  const auto* op = old.op.get_if<Transpose>();
  if (!op || !inputs[0].type().is_static() || !moves_no_element(inputs[0].shape(), op->permutation))
    return {};
  return reshape(inputs[0], indices(permuted(inputs[0].shape(), op->permutation)));
}

}  // namespace thaw::passes
