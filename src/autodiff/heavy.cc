// Gradients of products, windows and the composites that are known by name.

#include <limits>

#include "autodiff/rules.h"
#include "base/convert.h"
#include "ir/composites.h"
#include "ir/lstm.h"
#include "ir/training.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

Value as_matrix(Value x) {
  return reshape(x, make_shape({reduce_all(ReduceFn::Prod, shape_of(x, 0, -1)), size_of(x, -1)}));
}

Value matmul_gradient(const Backprop& step, int input) {
  const Value a = step.in[0], b = step.in[1], dy = step.dy;
  const MatMul& how = step.op<MatMul>();
  if (input == 0) {
    return sum_to(
        how.transpose_a ? matmul(b, dy, {how.transpose_b, true}) : matmul(dy, b, {false, !how.transpose_b}),
        a, 2);
  }
  // The sum over a batch that shares one matrix is part of a single product.
  if (b.rank() == 2 && a.rank() > 2 && !how.transpose_a)
    return right_factor_gradient(how, as_matrix(a), as_matrix(dy));
  return sum_to(right_factor_gradient(how, a, dy), b, 2);
}

// A convolution and its two gradients are one trilinear form. Of the wanted operand, only the shape is read.
enum class Wanted : uint8_t { Image, Filter, Result };

Value convolution_gradient(const Conv& conv, Wanted wanted, Value image, Value filter, Value result) {
  switch (wanted) {
    case Wanted::Image: return apply(ConvTranspose{conv}, {result, filter, shape_of(image)});
    case Wanted::Filter: return apply(ConvFilterGrad{conv}, {image, result, shape_of(filter)});
    default: return apply(conv, {image, filter});
  }
}

// One tap of the filter at a time, so that the first of equals wins.
Value dilate_gradient(const Backprop& step, int input) {
  const Value x = step.in[0], filter = step.in[1];
  if (!filter.type().is_static()) no_gradient(step.node, "the size of its filter depends on data");
  const Conv depthwise{step.op<Dilate>().window, filter.dim(2)};
  const Value taps = positions_in(filter) / static_cast<double>(filter.dim(2));
  Value sum, unclaimed = step.dy;
  for (int64_t tap = 0; tap < filter.dim(0) * filter.dim(1); ++tap) {
    const Value is_tap = equal(taps, index(tap));
    const Value alone = where(is_tap, filter, -std::numeric_limits<double>::infinity());
    const Value share = where(equal(apply(step.node.op, {x, alone}), step.y), unclaimed, 0);
    unclaimed = unclaimed - share;
    const Value mask = cast(is_tap, x.dtype());
    const Value term = input == 0
                           ? convolution_gradient(depthwise, Wanted::Image, x, expand_dims(mask, 2), share)
                           : mask * reduce(ReduceFn::Sum, share, {0, 1, 2});
    sum = sum ? sum + term : term;
  }
  return sum;
}

// Along each axis, resampling multiplies by a matrix: what it makes of the identity.
Value resample_gradient(const Backprop& step) {
  Value gradient = step.dy;
  for (int axis : {1, 2}) {
    const Value from = size_of(step.in[0], axis), to = size_of(step.dy, axis), one = index(1);
    const Value identity = cast(equal(expand_dims(iota(from), 1), iota(from)), gradient.dtype());
    const Value weights =
        apply(step.node.op, {reshape(identity, make_shape({one, from, one, from})), make_shape({to, one})});
    gradient =
        move_axis(matmul(move_axis(gradient, axis, 3), reshape(weights, make_shape({to, from}))), 3, axis);
  }
  return gradient;
}

}  // namespace

Value right_factor_gradient(const MatMul& how, Value a, Value dy) {
  return how.transpose_b ? matmul(dy, a, {true, how.transpose_a}) : matmul(a, dy, {!how.transpose_a, false});
}

Value heavy_gradient(const Backprop& step, int input) {
  const Values& in = step.in;
  const Value dy = step.dy;
  switch (step.node.kind()) {
    using enum Wanted;
    case Kind::MatMul: return matmul_gradient(step, input);
    case Kind::Conv:
      return convolution_gradient(step.op<Conv>(), input == 0 ? Image : Filter, in[0], in[1], dy);
    case Kind::ConvTranspose:
      return convolution_gradient(step.op<ConvTranspose>().forward, input == 0 ? Result : Filter, dy, in[1],
                                  in[0]);
    case Kind::ConvFilterGrad:
      return convolution_gradient(step.op<ConvFilterGrad>().forward, input == 0 ? Image : Result, in[0], dy,
                                  in[1]);
    case Kind::Pool: return apply(PoolGrad{step.op<Pool>()}, {in[0], dy});
    case Kind::PoolGrad: {
      const Pool& pool = step.op<PoolGrad>().forward;
      if (input == 1 && pool.fn == ReduceFn::Max)
        no_gradient(step.node, "max pooling has no second gradient");
      return input == 1 ? apply(pool, {dy}) : Value();
    }
    case Kind::Dilate: return dilate_gradient(step, input);
    default: return resample_gradient(step);
  }
}

void differentiate_lstm(const Backprop& step) {
  const Node& node = step.node;
  const Value sums =
      lstm_gradient(step.dy, step.tape.value(node.result(1)), step.tape.value(node.result(2)), step.in[1]);
  step.tape.add(node.inputs[0], sums);

  // Each output but the last went through the kernel, to the next step.
  const int64_t steps = sums.dim(0) - 1;
  const auto rows = [&](Value sequence, int64_t first) {
    return reshape(slice_axis(sequence, 0, index(first), index(steps)),
                   indices({steps * sequence.dim(1), sequence.dim(2)}));
  };
  step.tape.add(node.inputs[1], right_factor_gradient({}, rows(step.y, 0), rows(sums, 1)));
}

Value composite_gradient(const Backprop& step) {
  const Values& in = step.in;
  const Value y = step.y, dy = step.dy;
  const auto is = [&](CompositeFn fn) { return is_composite(step.node, fn); };
  const auto sum_last = [](Value x) { return reduce(ReduceFn::Sum, x, {-1}, true); };
  if (is(CompositeFn::Softmax)) return y * (dy - sum_last(dy * y));
  if (is(CompositeFn::LogSoftmax)) return dy - exp(y) * sum_last(dy);
  if (is(CompositeFn::Dropout)) return dropout(dy, in[1], in[2], in[3].constant()->item<double>());
  if (is(CompositeFn::SpaceToBatch)) return batch_to_space(dy, to_integers(*in[1].constant()), in[2]);
  if (is(CompositeFn::BatchToSpace)) return space_to_batch(dy, to_integers(*in[1].constant()), in[2]);
  return {};
}

}  // namespace thaw::autodiff
