// Gradients of the kinds that move elements, and of lists.

#include "autodiff/rules.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

Value transpose_gradient(const Backprop& step) {
  const std::vector<int>& forward = step.op<Transpose>().permutation;
  std::vector<int> inverse(forward.size());
  for (int axis = 0; axis < forward.size(); ++axis) inverse[forward[axis]] = axis;
  return transpose(step.dy, inverse);
}

Value slice_gradient(const Backprop& step) {
  const Shape& steps = step.op<Slice>().steps;
  const bool is_first = !step.tape.gradient(step.node.inputs[0]);
  const Value sum = step.gradient_so_far(0);
  const Value part = is_first ? step.dy : slice(sum, step.in[1], step.in[2], steps) + step.dy;
  return apply(UpdateSlice{steps}, {sum, part, step.in[1]});
}

Value concat_gradient(const Backprop& step, int input) {
  const int axis = step.op<Concat>().axis;
  Value start = index(0);
  for (int i = 0; i < input; ++i) start = start + size_of(step.in[i], axis);
  return slice_axis(step.dy, axis, start, size_of(step.in[input], axis));
}

Value pad_gradient(const Backprop& step, int input) {
  const Value x = step.in[0], paddings = step.in[1];
  if (const Pad::Mode mode = step.op<Pad>().mode; mode != Pad::Mode::Constant)
    return input == 0 ? route(x, pad(positions_in(x), paddings, index(0), mode), step.dy) : Value();
  if (input == 0) return slice(step.dy, take(paddings, 1, 0), shape_of(x));
  return reduce_all(ReduceFn::Sum, step.dy * pad(zeros_like(x), paddings, scalar(x.dtype(), 1)));
}

// Sets each item of the list to what `item` makes of its index and of the list.
Value fill_list(Value list, FunctionRef<Value(Value, Value)> item) {
  const Value length = apply(ListLength{}, {list});
  return while_loop(
      {index(0), list}, [&](const Values& v) { return v[0] < length; },
      [&](const Values& v) -> Values {
        return {v[0] + 1, apply(ListSet{}, {v[1], v[0], item(v[0], v[1])})};
      })[1];
}

Value list_concat_gradient(const Backprop& step) {
  const Value sizes = step.tape.value(step.node.result(1)), starts = cumulative_sum(sizes, 0, true);
  const Value blank = zero_list(step.node.inputs[0].type(), size_of(sizes));
  return fill_list(
      blank, [&](Value i, Value) { return slice_axis(step.dy, 0, gather(starts, i), gather(sizes, i)); });
}

}  // namespace

Value positions_in(Value x) { return reshape(iota(size_of(x)), shape_of(x)); }

Value route(Value x, Value picked, Value dy) {
  const Value sums = scatter(zeros(x.dtype(), make_shape({size_of(x)})), expand_dims(flatten(picked), 1),
                             flatten(dy), {BinaryFn::Add, true});
  return reshape(sums, shape_of(x));
}

Value movement_gradient(const Backprop& step, int input) {
  const Values& in = step.in;
  switch (step.node.kind()) {
    case Kind::Reshape: return reshape(step.dy, shape_of(in[0]));
    case Kind::Transpose: return transpose_gradient(step);
    case Kind::Broadcast: return sum_to(step.dy, in[0]);
    case Kind::Slice: return slice_gradient(step);
    case Kind::UpdateSlice:
      return input == 0 ? apply(step.node.op, {step.dy, zeros_like(in[1]), in[2]})
                        : slice(step.dy, in[2], shape_of(in[1]), step.op<UpdateSlice>().steps);
    case Kind::Concat: return concat_gradient(step, input);
    default: return pad_gradient(step, input);
  }
}

Value zero_list(const Type& type, Value length) {
  const bool is_ranked = type.form == Type::Form::List || !type.shape.empty();
  return apply(ListNew{type.dtype, is_ranked ? PartialShape(type.shape) : std::nullopt}, {length});
}

Value add_lists(Value a, Value b, Value like) {
  return fill_list(a, [&](Value i, Value sum) {
    const Value shape = shape_of(apply(ListGet{}, {like, i}));
    return apply(ListGet{}, {sum, i, shape}) + apply(ListGet{}, {b, i, shape});
  });
}

Value list_gradient(const Backprop& step, int input) {
  const Values& in = step.in;
  const Value dy = step.dy;
  const auto resized = [&](Value list) {
    return apply(ListResize{}, {list, step.tape.length(step.node.inputs[0])});
  };
  switch (step.node.kind()) {
    case Kind::ListFrom: return apply(ListStack{}, {dy, shape_of(in[0], 1, in[0].rank())});
    case Kind::ListResize: return resized(dy);
    case Kind::ListGet: {
      const Value sum = step.gradient_so_far(0);
      return apply(ListSet{}, {sum, in[1], apply(ListGet{}, {sum, in[1], shape_of(dy)}) + dy});
    }
    case Kind::ListSet: {
      if (input == 2) return apply(ListGet{}, {dy, in[1], shape_of(in[2])});
      const Value rest = apply(ListSet{}, {dy, in[1], zeros_like(in[2])});
      return step.op<ListSet>().grow ? resized(rest) : rest;
    }
    case Kind::ListStack: return apply(ListFrom{}, {dy});
    default: return list_concat_gradient(step);
  }
}

}  // namespace thaw::autodiff
