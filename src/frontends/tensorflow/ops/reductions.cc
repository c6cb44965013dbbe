// Reductions, scans, and what is found by sorting or searching.

#include "frontends/tensorflow/ops/reductions.h"

#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A gradient sums over the axes that were broadcast, which inside a loop only the run can tell.
Value sum_computed_axes(Value x, Value axes) {
  check((axes >= -x.rank()) & (axes < x.rank()), "an axis is out of range", {axes});
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value is_reduced = reduce_all(ReduceFn::Max, equal(axes, axis) | equal(axes, axis - x.rank()));
    x = if_else(
        is_reduced, [&] { return Values{reduce(ReduceFn::Sum, x, {axis}, true)}; },
        [&] { return Values{x}; })[0];
  }
  return x;
}

Value reduce_as(const OpNode& node, ReduceFn fn, Value x) {
  if (fn == ReduceFn::Sum && node.flag("keep_dims", false) && !node[1].type().is_static()) {
    return sum_computed_axes(x, node[1]);
  }
  std::vector<int> axes;
  for (const int64_t axis : node.constant_integers(1)) axes.push_back(normalize_axis(axis, x.rank()));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) fail("an axis is given twice");
  return axes.empty() ? x : reduce(fn, x, axes, node.flag("keep_dims", false));
}

template <ReduceFn fn>
Values lower_reduce(const OpNode& node) {
  return {reduce_as(node, fn, node[0])};
}

Values lower_euclidean_norm(const OpNode& node) {
  const DType dtype = node[0].dtype();
  const Value x = widen(node[0]);
  const Value sum = reduce_as(node, ReduceFn::Sum, x * conjugate(x));
  return {cast(sqrt(is_integer(dtype) ? cast(sum, DType::F64) : sum), dtype)};
}

Values lower_arg_reduce(const OpNode& node) {
  const Value x = node[0];
  const int axis = axis_input(node, 1, x.rank());
  return {cast(apply(ArgReduce{node.op() == "ArgMax", axis}, {x}), node.dtype("output_type", DType::I64))};
}

Cumulative scan_of(const OpNode& node, ReduceFn fn) {
  with_rank(node[1], 0, "the axis");
  return {fn, axis_input(node, 1, node[0].rank()), node.flag("exclusive", false),
          node.flag("reverse", false)};
}

Value log_add_exp(Value a, Value b) {
  const Value high = maximum(a, b);
  const Value low = minimum(a, b);
  return select(equal(low, -kInfinity) | equal(high, kInfinity), high,
                high + unary(UnaryFn::Log1p, exp(low - high)));
}

// Subtracting one maximum would underflow the early sums. Each round here doubles the span that is summed.
Values lower_cumulative_logsumexp(const OpNode& node) {
  const Cumulative scan = scan_of(node, ReduceFn::Sum);
  const Value size = size_of(node[0], scan.axis);
  const auto earlier = [&](Value x, Value distance) {
    const Value source = scan.reverse ? iota(size) + distance : iota(size) - distance;
    const Value nearest = minimum(maximum(source, 0), size - 1);
    return where(align_left(equal(source, nearest), x.rank() - scan.axis), gather(x, nearest, scan.axis),
                 -kInfinity);
  };
  const Value x = scan.exclusive ? earlier(widen(node[0]), index(1)) : widen(node[0]);
  // TensorFlow takes a NaN for a copy of the sum so far, which is thus doubled.
  const Value is_nan = not_equal(x, x);
  const Cumulative count{ReduceFn::Sum, scan.axis, false, scan.reverse};
  const Value doublings = apply(count, {cast(is_nan, x.dtype())}) * std::numbers::ln2;
  const Values sums = while_loop(
      {where(is_nan, -kInfinity, x - doublings), index(1)}, [&](const Values& v) { return v[1] < size; },
      [&](const Values& v) { return Values{log_add_exp(v[0], earlier(v[0], v[1])), v[1] * 2}; });
  return {cast(sums[0] + doublings, node[0].dtype())};
}

Values first_sorted(Value x, Value count, bool descending) {
  return emit(Sort{descending}, {with_rank_at_least(x, 1, "the input"), count});
}

// The positions of each row's k largest elements, in the order in which they lie in TensorFlow's heap. That
// order is promised to no one, but it shows in a model's outputs. All of a row, TensorFlow sorts.
template <class T>
Tensor heap_of_largest(const std::vector<T>& elements, Shape shape, int64_t k) {
  const int64_t length = std::exchange(shape.back(), k);
  Tensor result(DType::I64, shape);
  for (int64_t row = 0; row * k < result.size(); ++row) {
    const T* x = &elements[row * length];
    const auto is_better = [x](int64_t a, int64_t b) { return x[a] > x[b] || (!(x[a] < x[b]) && a < b); };
    std::vector<int64_t> heap(std::min(k + 1, length));  // It starts one too large.
    std::iota(heap.begin(), heap.end(), 0);
    std::make_heap(heap.begin(), heap.end(), is_better);
    if (k == length) {
      std::sort_heap(heap.begin(), heap.end(), is_better);
    } else {
      std::pop_heap(heap.begin(), heap.end(), is_better);
    }
    for (int64_t i = k + 1; i < length; ++i) {
      if (!is_better(i, heap.front())) continue;
      std::pop_heap(heap.begin(), heap.begin() + k, is_better);
      heap[k - 1] = i;
      std::push_heap(heap.begin(), heap.begin() + k, is_better);
    }
    std::copy_n(heap.begin(), k, result.data<int64_t>() + row * k);
  }
  return result;
}

Values unsorted_largest(Value x, Value count) {
  with_rank_at_least(x, 1, "the input");
  const Value positions = host_value("unsorted_top_k", {x, count},
                                     leading_axes(DType::I64, x, -1, {Size(count)}), [](Arguments in) {
                                       const int64_t k = in[1].item<int64_t>();
                                       if (k < 0 || k > in[0].dim(-1))
                                         fail("cannot take the first {} of {} elements", k, in[0].dim(-1));
                                       const bool is_wide = in[0].dtype() == DType::I64;
                                       return is_wide ? heap_of_largest(to_integers(in[0]), in[0].shape(), k)
                                                      : heap_of_largest(to_doubles(in[0]), in[0].shape(), k);
                                     });
  return {gather(x, positions, -1, x.rank() - 1), positions};
}

Values lower_top_k(const OpNode& node) {
  const Value k = node.op() == "TopK" ? index(node.integer("k")) : as_index(with_rank(node[1], 0, "k"));
  const Values top =
      node.flag("sorted", true) ? first_sorted(node[0], k, true) : unsorted_largest(node[0], k);
  return {top[0], cast(top[1], node.dtype("index_type", DType::I32))};
}

// The exact answer meets any recall target.
Values lower_approx_top_k(const OpNode& node) {
  const int axis = normalize_axis(node.integer("reduction_dimension", -1), node[0].rank());
  const Values top =
      first_sorted(move_axis(node[0], axis, -1), index(node.integer("k")), node.flag("is_max_k", true));
  return {move_axis(top[0], -1, axis), move_axis(cast(top[1], DType::I32), -1, axis)};
}

Values lower_nth_element(const OpNode& node) {
  const Value n = as_index(with_rank(node[1], 0, "n"));
  return {gather(first_sorted(node[0], n + 1, node.flag("reverse", false))[0], n, -1)};
}

// A row with a score that is not finite, or with no such target, has no answer and so is false.
Values lower_in_top_k(const OpNode& node) {
  const Value scores = with_rank(node[0], 2, "the predictions");
  const Value targets = cast(with_rank(node[1], 1, "the targets"), DType::I64);
  require_same_size(scores, 0, targets, 0, "the numbers of predictions and targets");
  const Value k = node.op() == "InTopK" ? index(node.integer("k")) : as_index(with_rank(node[2], 0, "k"));
  const Value is_target = equal(expand_dims(targets, 1), iota(size_of(scores, 1)));
  const Value target_score = reduce(ReduceFn::Sum, where(is_target, scores, 0), {1}, true);
  const Value better = reduce(ReduceFn::Sum, cast(scores > target_score, DType::I64), {1});
  return {(better < k) & reduce(ReduceFn::Max, is_target, {1}) &
          reduce(ReduceFn::Min, abs(scores) < kInfinity, {1})};
}

Values lower_search_sorted(const OpNode& node) {
  const Value sorted = with_rank(node[0], 2, "sorted_inputs");
  const Value values = with_rank(node[1], 2, "the values");
  require_same_size(sorted, 0, values, 0, "the numbers of rows");
  return {cast(count_before(sorted, values, node.op() == "UpperBound"), node.dtype("out_type", DType::I32))};
}

Values lower_bucketize(const OpNode& node) {
  const std::vector<float>& boundaries = node.list("boundaries").floats;
  if (!std::ranges::is_sorted(boundaries)) fail("the boundaries must be sorted");
  const DType dtype = node[0].dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Value sorted = cast(constant(Tensor::vector(boundaries)), dtype);
  return {cast(count_before(sorted, cast(node[0], dtype), true), DType::I32)};
}

Values lower_unique(const OpNode& node) {
  const Value x = node[0];
  const Shape axes = node.op().ends_with("V2") ? node.constant_integers(1) : Shape{};
  if (axes.size() > 1) fail("at most one axis may be given");
  if (axes.empty()) with_rank(x, 1, "the input");
  const int axis = axes.empty() ? 0 : normalize_axis(axes[0], x.rank());
  const Values unique = emit(Unique{}, {move_axis(x, axis, 0)});
  const Value ids = cast(unique[1], node.dtype("out_idx", DType::I32));
  Values results = {gather(x, unique[0], axis), ids};
  if (node.op().starts_with("UniqueWithCounts")) {
    const Value none = zeros(ids.dtype(), shape_of(unique[0]));
    results.push_back(scatter(none, expand_dims(unique[1], 1), full_like(ids, 1), {BinaryFn::Add}));
  }
  return results;
}

// With y put first, an element of x is missing from y if its first occurrence is not in that part.
Values lower_list_diff(const OpNode& node) {
  const Value x = with_rank(node[0], 1, "x");
  const Value y = with_rank(node[1], 1, "y");
  const Values unique = emit(Unique{}, {concat({y, x}, 0)});
  const Value first = gather(unique[0], slice_axis(unique[1], 0, size_of(y), size_of(x)));
  const Value kept = flatten(non_zero(first >= size_of(y)));
  return {gather(x, kept), cast(kept, node.dtype("out_idx", DType::I32))};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"Sum", lower_reduce<ReduceFn::Sum>},
    {"Prod", lower_reduce<ReduceFn::Prod>},
    {"Mean", lower_reduce<ReduceFn::Mean>},
    {"Min All", lower_reduce<ReduceFn::Min>},
    {"Max Any", lower_reduce<ReduceFn::Max>},
    {"EuclideanNorm", lower_euclidean_norm},
    {"ArgMax ArgMin", lower_arg_reduce},
    {"Cumsum", [](N n) -> Values { return {apply(scan_of(n, ReduceFn::Sum), {n[0]})}; }},
    {"Cumprod", [](N n) -> Values { return {apply(scan_of(n, ReduceFn::Prod), {n[0]})}; }},
    {"CumulativeLogsumexp", lower_cumulative_logsumexp},
    {"TopK TopKV2", lower_top_k, "values indices"},
    {"ApproxTopK", lower_approx_top_k, "values indices"},
    {"NthElement", lower_nth_element},
    {"InTopK InTopKV2", lower_in_top_k},
    {"LowerBound UpperBound", lower_search_sorted},
    {"Bucketize", lower_bucketize},
    {"Unique UniqueV2", lower_unique, "y idx"},
    {"UniqueWithCounts UniqueWithCountsV2", lower_unique, "y idx count"},
    {"ListDiff", lower_list_diff, "out idx"},
    {"Where", [](N n) -> Values { return {non_zero(n[0])}; }},
};

}  // namespace

Value count_before(Value sorted, Value values, bool equal_is_before) {
  const auto halve = [&](const Values& state) {
    const Value count = state[0];
    const Value undecided = state[1];
    const Value next = count + (undecided + 1) / 2;
    const Value probe = gather(sorted, next - 1, -1, sorted.rank() - 1);
    return Values{select(equal_is_before ? ~(values < probe) : probe < values, next, count), undecided / 2};
  };
  Values state = {zeros(DType::I64, shape_of(values)), size_of(sorted, -1)};
  if (sorted.dim(-1) == kUnknown)
    return while_loop(state, [](const Values& v) { return v[1] > 0; }, halve)[0];
  for (int64_t undecided = sorted.dim(-1); undecided > 0; undecided /= 2) state = halve(state);
  return state[0];
}

OpTable reduction_ops() { return kOps; }

}  // namespace thaw::tf
