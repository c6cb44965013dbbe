#include "ir/build.h"

#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"

namespace thaw::ir {
namespace {

// Sizes and positions are converted here and now if they are constant, so that they are whatever the folding.
Value as_int64(Value x) {
  if (x.dtype() == DType::I64) return x;
  if (!is_integer(x.dtype())) fail("sizes and indices must be integers, not {}", to_string(x.type()));
  return x.constant() ? constant(convert(*x.constant(), DType::I64)) : cast(x, DType::I64);
}

Value as_positions(Value x) { return x.dtype() == DType::I32 ? x : as_int64(x); }

std::pair<Value, Value> with_one_dtype(Operand a, Operand b) {
  const DType dtype = a.value ? a.value.dtype() : b.value ? b.value.dtype() : DType::F32;
  return {a.value ? a.value : scalar(dtype, a.number), b.value ? b.value : scalar(dtype, b.number)};
}

Value combine(const Op& op, Operand a, Operand b) {
  const auto [x, y] = with_one_dtype(a, b);
  return apply(op, {x, y});
}

// The shape of x with the axes [begin, end) replaced by `middle`.
Value splice_shape(Value x, int begin, int end, Value middle) {
  return make_shape({shape_of(x, 0, begin), middle, shape_of(x, end, x.rank())});
}

// A vector of zeros but for `value` at `axis`.
Value along_axis(int rank, int axis, Value value) {
  return make_shape({indices(Shape(axis)), value, indices(Shape(rank - axis - 1))});
}

Value counted_from_end(Value x, int axis, int64_t position) {
  return x.dim(axis) == kUnknown ? size_of(x, axis) + index(position) : index(x.dim(axis) + position);
}

std::vector<int> all_axes(Value x) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Value apply(const Op& op, const Values& inputs) { return emit(op, inputs).at(0); }

Value constant(Tensor value) { return apply(Const{std::move(value)}, {}); }

Value scalar(DType dtype, double value) {
  return constant(value == 0 && dtype == DType::String ? Tensor(dtype, {})
                                                       : convert(Tensor::scalar(value), dtype));
}

Value index(int64_t value) { return constant(Tensor::scalar(value)); }
Value indices(const Shape& values) { return constant(Tensor::vector(values)); }
Value zeros(DType dtype, Value shape) { return broadcast(scalar(dtype, 0), shape); }
Value zeros_like(Value x) { return full_like(x, 0); }
Value full_like(Value x, double value) { return broadcast(scalar(x.dtype(), value), shape_of(x)); }
Value iota(Value count) { return apply(Iota{}, {as_int64(count)}); }

Value shape_of(Value x) { return apply(ShapeOf{}, {x}); }

Value shape_of(Value x, int begin, int end) {
  if (begin < 0) begin += x.rank();
  if (end < 0) end += x.rank();
  if (begin < 0 || begin > end || end > x.rank())
    fail("{} has no axes {} to {}", to_string(x.type()), begin, end);
  const Shape sizes(x.shape().begin() + begin, x.shape().begin() + end);
  return is_static(sizes) ? indices(sizes) : slice(shape_of(x), indices({begin}), indices({end - begin}));
}

Value size_of(Value x, int axis) {
  axis = normalize_axis(axis, x.rank());
  return x.dim(axis) == kUnknown ? reshape(shape_of(x, axis, axis + 1), indices({})) : index(x.dim(axis));
}

Value size_of(Value x) {
  const int64_t count = element_count(x.shape());
  return count == kUnknown ? reduce_all(ReduceFn::Prod, shape_of(x)) : index(count);
}

Value make_shape(const Values& parts) {
  Values vectors;
  Shape run;  // Constants that follow one another make one vector.
  for (Value part : parts) {
    if (part.rank() > 1) fail("a shape cannot be made of {}", to_string(part.type()));
    if (part.constant()) {
      const Shape sizes = to_integers(*part.constant());
      run.insert(run.end(), sizes.begin(), sizes.end());
      continue;
    }
    if (!run.empty()) vectors.push_back(indices(std::exchange(run, {})));
    vectors.push_back(part.rank() == 1 ? as_int64(part) : reshape(as_int64(part), indices({1})));
  }
  if (!run.empty() || vectors.empty()) vectors.push_back(indices(run));
  return concat(vectors, 0);
}

Value unary(UnaryFn fn, Value x) { return apply(Unary{fn}, {x}); }
Value binary(BinaryFn fn, Value a, Value b) { return apply(Binary{fn}, {a, b}); }
Value compare(CompareFn fn, Value a, Value b) { return apply(Compare{fn}, {a, b}); }
Value select(Value condition, Value if_true, Value if_false) {
  return apply(Select{}, {condition, if_true, if_false});
}
Value cast(Value x, DType dtype) { return apply(Cast{dtype}, {x}); }
Value bitcast(Value x, DType dtype) { return apply(Bitcast{dtype}, {x}); }

Value operator-(Value x) { return unary(UnaryFn::Neg, x); }
Value operator+(Operand a, Operand b) { return combine(Binary{BinaryFn::Add}, a, b); }
Value operator-(Operand a, Operand b) { return combine(Binary{BinaryFn::Sub}, a, b); }
Value operator*(Operand a, Operand b) { return combine(Binary{BinaryFn::Mul}, a, b); }
Value operator/(Operand a, Operand b) { return combine(Binary{BinaryFn::Div}, a, b); }
Value operator<(Operand a, Operand b) { return combine(Compare{CompareFn::Less}, a, b); }
Value operator<=(Operand a, Operand b) { return combine(Compare{CompareFn::LessEqual}, a, b); }
Value operator>(Operand a, Operand b) { return combine(Compare{CompareFn::Greater}, a, b); }
Value operator>=(Operand a, Operand b) { return combine(Compare{CompareFn::GreaterEqual}, a, b); }
Value operator&(Value a, Value b) { return binary(BinaryFn::And, a, b); }
Value operator|(Value a, Value b) { return binary(BinaryFn::Or, a, b); }
Value operator~(Value x) { return unary(UnaryFn::Not, x); }
Value equal(Operand a, Operand b) { return combine(Compare{CompareFn::Equal}, a, b); }
Value not_equal(Operand a, Operand b) { return combine(Compare{CompareFn::NotEqual}, a, b); }
Value minimum(Operand a, Operand b) { return combine(Binary{BinaryFn::Min}, a, b); }
Value maximum(Operand a, Operand b) { return combine(Binary{BinaryFn::Max}, a, b); }
Value floor_div(Operand a, Operand b) { return combine(Binary{BinaryFn::FloorDiv}, a, b); }
Value floor_mod(Operand a, Operand b) { return combine(Binary{BinaryFn::FloorMod}, a, b); }

Value where(Value condition, Operand if_true, Operand if_false) {
  const auto [a, b] = with_one_dtype(if_true, if_false);
  return select(condition, a, b);
}

Value reshape(Value x, Value shape) { return apply(Reshape{}, {x, as_int64(shape)}); }
Value flatten(Value x) { return x.rank() == 1 ? x : reshape(x, indices({-1})); }

Value expand_dims(Value x, int axis) {
  axis = normalize_axis(axis, x.rank() + 1);
  return reshape(x, splice_shape(x, axis, axis, index(1)));
}

Value squeeze(Value x, int axis) {
  axis = normalize_axis(axis, x.rank());
  if (x.dim(axis) != 1 && x.dim(axis) != kUnknown) {
    fail("cannot squeeze axis {} of {}: its size is not 1", axis, to_string(x.type()));
  }
  return reshape(x, splice_shape(x, axis, axis + 1, indices({})));
}

Value transpose(Value x, std::vector<int> permutation) {
  for (int& axis : permutation) axis = normalize_axis(axis, x.rank());
  return apply(Transpose{std::move(permutation)}, {x});
}

Value move_axis(Value x, int from, int to) {
  from = normalize_axis(from, x.rank());
  std::vector<int> permutation = all_axes(x);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, std::move(permutation));
}

Value broadcast(Value x, Value shape) { return apply(Broadcast{}, {x, as_int64(shape)}); }

Value slice(Value x, Value starts, Value sizes, Shape steps) {
  if (steps.empty()) steps.assign(x.rank(), 1);
  return apply(Slice{std::move(steps)}, {x, as_int64(starts), as_int64(sizes)});
}

Value slice_axis(Value x, int axis, Value start, Value size) {
  axis = normalize_axis(axis, x.rank());
  const Value starts = along_axis(x.rank(), axis, start);
  return slice(x, starts, splice_shape(x, axis, axis + 1, size));
}

Value take(Value x, int axis, int64_t position) {
  const Value start = position < 0 ? counted_from_end(x, axis, position) : index(position);
  return squeeze(slice_axis(x, axis, start, index(1)), axis);
}

Value reverse(Value x, int axis) {
  axis = normalize_axis(axis, x.rank());
  Shape steps(x.rank(), 1);
  steps[axis] = -1;
  const Value starts = along_axis(x.rank(), axis, counted_from_end(x, axis, -1));
  return slice(x, starts, shape_of(x), std::move(steps));
}

Value concat(const Values& parts, int axis) {
  if (parts.empty()) fail("there is nothing to join");
  return ir::apply(Concat{normalize_axis(axis, parts[0].rank())}, parts);
}

Value stack(const Values& parts, int axis) {
  Values expanded;
  for (Value part : parts) expanded.push_back(expand_dims(part, axis));
  return concat(expanded, axis);
}

Value pad(Value x, Value paddings, Value fill, Pad::Mode mode) {
  return apply(Pad{mode}, {x, as_int64(paddings), fill});
}

Value gather(Value x, Value positions, int axis, int batch_dims) {
  if (batch_dims < 0) batch_dims += positions.rank();
  return apply(Gather{normalize_axis(axis, x.rank()), batch_dims}, {x, as_positions(positions)});
}

Value gather_nd(Value x, Value positions) { return apply(GatherNd{}, {x, as_positions(positions)}); }

Value scatter(Value x, Value positions, Value updates, Scatter how) {
  return apply(how, {x, as_positions(positions), updates});
}

Value reduce(ReduceFn fn, Value x, std::vector<int> axes, bool keep_dims) {
  for (int& axis : axes) axis = normalize_axis(axis, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return apply(Reduce{fn, std::move(axes), keep_dims}, {x});
}

Value reduce_all(ReduceFn fn, Value x) { return reduce(fn, x, all_axes(x)); }

Value cumulative_sum(Value x, int axis, bool exclusive) {
  return apply(Cumulative{ReduceFn::Sum, normalize_axis(axis, x.rank()), exclusive}, {x});
}

Value non_zero(Value mask) {
  return apply(NonZero{}, {mask.dtype() == DType::Bool ? mask : not_equal(mask, 0.0)});
}
Value matmul(Value a, Value b, MatMul how) { return apply(how, {a, b}); }

void check(Value condition, std::string message, const Values& details) {
  Values inputs{condition};
  inputs.insert(inputs.end(), details.begin(), details.end());
  emit(Check{std::move(message)}, inputs);
}

}  // namespace thaw::ir
