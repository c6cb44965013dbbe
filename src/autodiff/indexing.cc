// Gradients of indexing and reduction. As in TensorFlow, elements that tie for an extreme share equally.

#include "autodiff/rules.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

Value gather_gradient(const Backprop& step) {
  const Value x = step.in[0], positions = step.in[1];
  const Gather& op = step.op<Gather>();
  if (op.axis > 0) return route(x, gather(positions_in(x), positions, op.axis, op.batch_dims), step.dy);
  return scatter(step.gradient_so_far(0), expand_dims(positions, -1), step.dy, {BinaryFn::Add});
}

Value scatter_gradient(const Backprop& step, bool of_updates) {
  const Value x = step.in[0], positions = step.in[1], updates = step.in[2], y = step.y, dy = step.dy;
  const Scatter& op = step.op<Scatter>();
  const auto spread = [&](Value base, Value parts, std::optional<BinaryFn> combine) {
    return scatter(base, positions, parts, {combine, op.skip_negative});
  };
  // The element of `whole` that each update addresses, or zero if it is skipped.
  const auto collect = [&](Value whole) {
    if (!op.skip_negative) return gather_nd(whole, positions);
    Value is_skipped = reduce(ReduceFn::Max, positions < 0, {-1});
    while (is_skipped.rank() < updates.rank()) is_skipped = expand_dims(is_skipped, -1);
    return where(is_skipped, 0, gather_nd(whole, maximum(positions, 0)));
  };
  const auto flags = [&](Value condition) { return cast(condition, x.dtype()); };

  if (!op.combine) {
    if (!of_updates) return spread(dy, zeros_like(updates), {});
    const Value own = positions_in(updates), last = spread(zeros(DType::I64, shape_of(x)), own, {});
    return where(equal(collect(last), own), collect(dy), 0);
  }
  switch (*op.combine) {
    using enum BinaryFn;
    case Add: return of_updates ? collect(dy) : dy;
    case Sub: return of_updates ? -collect(dy) : dy;
    case Div: return of_updates ? -collect(dy * y) / updates : spread(dy, updates, Div);
    case Mul: {
      if (!of_updates) return spread(dy, updates, Mul);
      const Value is_zero = flags(equal(updates, 0)), factors = updates + is_zero;
      const Value other_zeros = collect(spread(zeros_like(x), is_zero, Add)) - is_zero;
      return where(other_zeros > 0, 0, collect(dy * spread(x, factors, Mul)) / factors);
    }
    case Min:
    case Max: {
      const Value x_wins = flags(equal(x, y)), update_wins = flags(equal(updates, collect(y)));
      const Value share = dy / spread(x_wins, update_wins, Add);
      return of_updates ? collect(share) * update_wins : share * x_wins;
    }
    default: no_gradient(step.node);
  }
}

Value reduce_gradient(const Backprop& step) {
  const Value x = step.in[0];
  const Reduce& op = step.op<Reduce>();
  const auto with_axes = [&](Value reduced) {
    for (int axis : op.axes) reduced = op.keep_dims ? reduced : expand_dims(reduced, axis);
    return reduced;
  };
  const auto over_axes = [&](ReduceFn fn, Value all) { return reduce(fn, all, op.axes, true); };
  const Value dy = with_axes(step.dy);
  switch (op.fn) {
    case ReduceFn::Sum: return broadcast(dy, shape_of(x));
    case ReduceFn::Mean: {
      Value count = index(1);
      for (int axis : op.axes) count = count * size_of(x, axis);
      return broadcast(dy / cast(count, x.dtype()), shape_of(x));
    }
    case ReduceFn::Prod: {
      const Value is_zero = cast(equal(x, 0), x.dtype()), factors = x + is_zero;
      return where(over_axes(ReduceFn::Sum, is_zero) > is_zero, 0,
                   dy * over_axes(ReduceFn::Prod, factors) / factors);
    }
    default: {
      const Value wins = cast(equal(x, with_axes(step.y)), x.dtype());
      return wins * (dy / over_axes(ReduceFn::Sum, wins));
    }
  }
}

Value cumulative_gradient(const Backprop& step) {
  const Value x = step.in[0];
  const Cumulative& op = step.op<Cumulative>();
  const auto inclusive = [&](ReduceFn fn, Value all) {
    return apply(Cumulative{fn, op.axis, false, op.reverse}, {all});
  };
  const auto sum_of_later = [&](Value all) {
    return apply(Cumulative{ReduceFn::Sum, op.axis, op.exclusive, !op.reverse}, {all});
  };
  if (op.fn == ReduceFn::Sum) return sum_of_later(step.dy);
  if (op.fn == ReduceFn::Prod) {
    // Of the zeros, only the first has any effect on a product.
    const Value is_zero = equal(x, 0);
    const Value is_first = is_zero & equal(inclusive(ReduceFn::Sum, cast(is_zero, DType::I64)), 1);
    const Value at_first = sum_of_later(step.dy * apply(op, {where(is_first, 1, x)}));
    return select(is_first, at_first, sum_of_later(step.dy * step.y) / where(is_zero, 1, x));
  }
  // Each result comes from the latest element that set a record. Positions are signed to grow with time.
  const double direction = op.reverse ? -1 : 1;
  const Value none = -size_of(x);
  const Value records = select(equal(x, inclusive(op.fn, x)), positions_in(x) * direction, none);
  const Value latest = apply(Cumulative{ReduceFn::Max, op.axis, op.exclusive, op.reverse}, {records});
  return route(x, where(latest > none, latest * direction, -1), step.dy);
}

}  // namespace

Value indexing_gradient(const Backprop& step, int input) {
  const Value x = step.in[0];
  switch (step.node.kind()) {
    case Kind::Gather: return gather_gradient(step);
    case Kind::GatherNd: return scatter(step.gradient_so_far(0), step.in[1], step.dy, {BinaryFn::Add});
    case Kind::Scatter: return scatter_gradient(step, input == 2);
    case Kind::Reduce: return reduce_gradient(step);
    case Kind::Cumulative: return cumulative_gradient(step);
    default: {
      const Value order = step.tape.value(step.node.result(1));
      return route(x, gather(positions_in(x), order, -1, x.rank() - 1), step.dy);
    }
  }
}

}  // namespace thaw::autodiff
