// The ways of addressing elements that ONNX lacks.

#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using namespace ir;

constexpr int kNever = INT32_MAX;

// The batch axes are merged with the gathered one, whose indices then count through all of them.
Value gather_in_batches(Value x, Value positions, const Gather& op) {
  const int batch = op.batch_dims, picked = positions.rank() - batch;
  const Value length = size_of(x, op.axis), batches = count_of(x, 0, batch);
  const Value front = move_axis(x, op.axis, batch);
  const Value rows = reshape(front, make_shape({batches * length, shape_of(front, batch + 1, x.rank())}));
  const Value offsets =
      reshape(iota(batches) * length, make_shape({shape_of(x, 0, batch), indices(Shape(picked, 1))}));
  Value result = gather(rows, cast(positions, DType::I64) + offsets);
  for (int axis = batch; axis < op.axis; ++axis) result = move_axis(result, axis + picked, axis);
  return result;
}

// Of each slice of strings, ONNX Runtime's Gather copies only the first.
Value gather_strings(Value x, Value positions, int axis) {
  Value result = gather_nd(move_axis(x, axis, 0), expand_dims(positions, -1));
  for (int i = 0; i < axis; ++i) result = move_axis(result, i + positions.rank(), i);
  return result;
}

bool is_native(const Scatter& op, int opset) { return !op.combine || scatter_opset(*op.combine) <= opset; }

// positions[n, 1] and updates[n, width] for a matrix.
Value scatter_rows(Value rows, Value positions, Value updates, std::optional<BinaryFn> fn, int opset) {
  if (fn == BinaryFn::Sub) return scatter_rows(rows, positions, 0.0 - updates, BinaryFn::Add, opset);
  if (is_native({fn}, opset)) return scatter(rows, positions, updates, {fn});
  return repeat(size_of(positions, 0), {rows}, [&](Value i, const Values& state) {
    const Value position = slice_axis(positions, 0, i, index(1));
    const Value combined = binary(fn.value_or(BinaryFn::Add), gather(state[0], flatten(position)),
                                  slice_axis(updates, 0, i, index(1)));
    return Values{scatter(state[0], position, combined)};
  })[0];
}

Value spell_scatter(const Scatter& op, const Values& in, int opset) {
  const Value x = in[0], positions = cast(in[1], DType::I64);
  const int depth = x.rank() + positions.rank() - 1 - in[2].rank();
  if (std::ranges::count(in[2].shape(), 0) > 0) return x;
  if (x.rank() == 2 && depth == 1 && positions.rank() == 2 && !op.skip_negative && is_native(op, opset))
    return {};

  const Value count = count_of(positions, 0, positions.rank() - 1);
  const Value height = count_of(x, 0, depth), width = count_of(x, depth, x.rank());
  const Value coordinates = reshape(positions, make_shape({count, index(depth)}));
  Value row = zeros(DType::I64, make_shape({count, index(1)}));
  for (int axis = 0; axis < depth; ++axis) {
    const Value coordinate = slice_axis(coordinates, 1, index(axis), index(1));
    row = axis == 0 ? coordinate : row * size_of(x, axis) + coordinate;
  }
  Value rows = reshape(x, make_shape({height, width}));
  if (op.skip_negative) {
    // They go to a spare row.
    rows = concat({rows, zeros(x.dtype(), make_shape({index(1), width}))}, 0);
    row = select(reduce(ReduceFn::Min, coordinates, {1}, true) < 0, height, row);
  }
  rows = scatter_rows(rows, row, reshape(in[2], make_shape({count, width})), op.combine, opset);
  return reshape(op.skip_negative ? slice_axis(rows, 0, index(0), height) : rows, shape_of(x));
}

Value spell_update_slice(const UpdateSlice& op, Value x, Value update, Value starts) {
  Value positions = index(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value along = iota(size_of(update, axis)) * index(op.steps[axis]) + take(starts, 0, axis);
    positions = expand_dims(positions * size_of(x, axis), -1) + along;
  }
  return reshape(scatter(flatten(x), expand_dims(positions, -1), update), shape_of(x));
}

// ONNX has no mode that repeats the edge as a mirror does, and runtimes pad no strings.
Value pad_by_gathering(Value x, Value paddings, Value fill, Pad::Mode mode) {
  const std::vector<std::optional<int64_t>> known = known_elements(paddings);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::count(known.begin() + axis + axis, known.begin() + axis + axis + 2, 0) == 2) continue;
    const Value size = size_of(x, axis), pair = take(paddings, 0, axis), before = take(pair, 0, 0);
    const Value at = iota(before + size + take(pair, 0, 1)) - before;
    if (mode == Pad::Mode::Constant) {
      const Value slab =
          broadcast(fill, make_shape({shape_of(x, 0, axis), index(1), shape_of(x, axis + 1, x.rank())}));
      x = gather(concat({x, slab}, axis), select((at < 0) | (at >= size), size, at), axis);
    } else {
      const double repeated = mode == Pad::Mode::Symmetric ? 1 : 0;
      x = gather(x, select(at < 0, -at - repeated, select(at < size, at, size * 2 - (2 - repeated) - at)),
                 axis);
    }
  }
  return x;
}

// ONNX has only the sum. Each round doubles the stretch that an element covers.
Value spell_cumulative(const Cumulative& op, Value x) {
  const BinaryFn fn = op.fn == ReduceFn::Prod  ? BinaryFn::Mul
                      : op.fn == ReduceFn::Min ? BinaryFn::Min
                                               : BinaryFn::Max;
  const Value neutral = reduce_all(op.fn, constant(Tensor(x.dtype(), {0})));
  const Value size = size_of(x, op.axis);
  const auto delayed = [&](Value y, Value by) {
    const Value from = op.reverse ? iota(size) + by : iota(size) - by;
    const Value is_inside =
        reshape((from >= 0) & (from < size), make_shape({size, indices(Shape(x.rank() - op.axis - 1, 1))}));
    return select(is_inside, gather(y, minimum(maximum(from, 0.0), size - 1), op.axis), neutral);
  };
  return while_loop(
      {op.exclusive ? delayed(x, index(1)) : x, index(1)},
      [&](const Values& state) { return state[1] < size; },
      [&](const Values& state) {
        return Values{binary(fn, state[0], delayed(state[0], state[1])), state[1] * 2};
      })[0];
}

Values spell_list_concat(Value list, const Type& joined) {
  const Value length = apply(ListLength{}, {list});
  const auto item = [&](Value position) { return apply(ListGet{}, {list, position}); };
  Shape nothing = joined.shape;
  std::ranges::replace(nothing, kUnknown, 0);
  nothing[0] = 0;
  return if_else(
      length > 0,
      [&] {
        const Value first = item(index(0));
        return repeat(length - 1, {first, shape_of(first, 0, 1)}, [&](Value i, const Values& so_far) {
          const Value next = item(i + 1);
          return Values{concat({so_far[0], next}, 0), concat({so_far[1], shape_of(next, 0, 1)}, 0)};
        });
      },
      [&] { return Values{constant(Tensor(joined.dtype, nothing)), indices({})}; });
}

// Beside a 0, TensorFlow works out a -1 from the other sizes, and ONNX forbids it.
Value spell_reshape(Value x, Value shape) {
  if (shape.dim(0) == kUnknown) return {};
  const std::vector<std::optional<int64_t>> known = known_elements(shape);
  if (std::ranges::count(known, 0) == 0 || std::ranges::count(known, -1) == 0) return {};
  const auto product = [](Value sizes) { return reduce_all(ReduceFn::Prod, maximum(sizes, 1)); };
  return reshape(x, select(shape < 0, product(shape_of(x)) / product(shape), shape));
}

Value spell_addressing(const Node& old, const Values& in, int opset) {
  const Value x = in[0];
  switch (old.kind()) {
    case Kind::Reshape: return spell_reshape(x, in[1]);
    case Kind::UpdateSlice: return spell_update_slice(old.op.get<UpdateSlice>(), x, in[1], in[2]);
    case Kind::Scatter: return spell_scatter(old.op.get<Scatter>(), in, opset);
    case Kind::Gather: {
      const auto& op = old.op.get<Gather>();
      if (op.batch_dims > 0) return gather_in_batches(x, in[1], op);
      return x.dtype() == DType::String && op.axis < x.rank() - 1 ? gather_strings(x, in[1], op.axis)
                                                                  : Value();
    }
    case Kind::GatherNd:
      return in[1].dim(-1) == 0 ? broadcast(x, make_shape({shape_of(in[1], 0, -1), shape_of(x)})) : Value();
    case Kind::Pad: {
      const Pad::Mode mode = old.op.get<Pad>().mode;
      const bool is_missing = mode == Pad::Mode::Symmetric || x.dtype() == DType::String;
      return is_missing ? pad_by_gathering(x, in[1], in[2], mode) : Value();
    }
    case Kind::Cumulative: {
      const auto& op = old.op.get<Cumulative>();
      return op.fn == ReduceFn::Sum ? Value() : spell_cumulative(op, x);
    }
    case Kind::NonZero:
      return x.rank() == 0 ? zeros(DType::I64, make_shape({cast(x, DType::I64), index(0)})) : Value();
    default: return {};
  }
}

}  // namespace

int scatter_opset(BinaryFn fn) {
  if (fn == BinaryFn::Add || fn == BinaryFn::Mul) return 16;
  return fn == BinaryFn::Min || fn == BinaryFn::Max ? 18 : kNever;
}

// No NaN equals another, which a runtime's Unique does not allow for.
Values keep_nans_apart(const Node& old, const Values& inputs) {
  if (old.kind() != Kind::Unique || !is_float(inputs[0].dtype())) return {};
  const Value x = inputs[0], is_nan = not_equal(x, x);
  const Value nans = reshape(cast(is_nan, DType::I64), make_shape({size_of(x, 0), count_of(x, 1, x.rank())}));
  const Value places = emit(Unique{}, {where(is_nan, 0, x)})[1];
  return emit(Unique{}, {select(reduce(ReduceFn::Sum, nans, {1}) > 0, -1 - iota(size_of(x, 0)), places)});
}

Values spell_indexing(const Node& old, const Values& inputs, int opset) {
  if (old.kind() == Kind::ListConcat) return spell_list_concat(inputs[0], old.types[0]);
  const Value result = spell_addressing(old, inputs, opset);
  return result ? Values{result} : Values();
}

}  // namespace thaw::onnx
