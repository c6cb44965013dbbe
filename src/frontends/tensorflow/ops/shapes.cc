// Ops that read or change a shape, and those that make a tensor from one.

#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

Value as_out_type(const OpNode& node, Value x) { return cast(x, node.dtype("out_type", DType::I32)); }

// Old graphs may give a scalar for a shape of one size.
Value shape_input(const OpNode& node, int position) {
  const Value shape = node[position];
  if (shape.rank() > 1) with_rank(shape, 1, "the shape");
  return make_shape({shape});
}

Values lower_shape(const OpNode& node) {
  Values shapes;
  for (const Value x : node.inputs()) shapes.push_back(as_out_type(node, shape_of(x)));
  return shapes;
}

Values lower_squeeze(const OpNode& node) {
  const Value x = node[0];
  const Shape& axes = node.list("squeeze_dims").integers;

  // An axis of size 1 may stay where nothing would notice it.
  const auto is_flat = [&scope = node.scope()] {
    return scope.graph && is_read_only_flat(*scope.graph, scope.vertex);
  };
  std::vector<bool> named(x.rank());
  for (const int64_t axis : axes) named[normalize_axis(axis, x.rank())] = true;
  Values kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value size = size_of(x, axis);
    if (named[axis]) {
      check(equal(size, 1), "an axis to squeeze must have size 1, not", {size});
    } else if (!axes.empty() || x.dim(axis) != 1) {
      kept.push_back(size);
    }
    if (axes.empty() && x.dim(axis) == kUnknown && !is_flat()) {
      assume(node, not_equal(size, 1),
             fmt::format("which sizes of {} are 1 must be known", to_string(x.shape())));
    }
  }
  return {reshape(x, make_shape(kept))};
}

Values lower_transpose(const OpNode& node) {
  const Value x = node.op() == "Transpose" ? node[0] : conjugate(node[0]);
  with_rank(node[1], 1, "the permutation");
  std::vector<int> permutation;
  for (const int64_t axis : node.constant_integers(1)) permutation.push_back(normalize_axis(axis, x.rank()));
  return {transpose(x, permutation)};
}

Values lower_fill(const OpNode& node) {
  const Value value = node[1].rank() == 1 ? squeeze(node[1], 0) : with_rank(node[1], 0, "the value");
  return {broadcast(value, shape_input(node, 0))};
}

Value scalar_input(const OpNode& node, int position) {
  const Value x = node[position];
  return x.rank() == 1 ? squeeze(x, 0) : with_rank(x, 0, "a bound or step");
}

Values lower_range(const OpNode& node) {
  const Value start = scalar_input(node, 0);
  const Value limit = scalar_input(node, 1);
  const Value delta = scalar_input(node, 2);
  check(((delta > 0) & (start <= limit)) | ((delta < 0) & (start >= limit)),
        "delta does not lead from start to limit; start, limit and delta are", {start, limit, delta});
  Value count;
  if (is_integer(start.dtype())) {
    count = -floor_div(as_index(start) - as_index(limit), as_index(delta));
  } else {
    count = cast(unary(UnaryFn::Ceil, abs((limit - start) / delta)), DType::I64);
  }
  return {start + cast(iota(count), start.dtype()) * delta};
}

Values lower_lin_space(const OpNode& node) {
  const Value start = with_rank(node[0], 0, "start");
  const Value stop = with_rank(node[1], 0, "stop");
  const Value count = as_index(with_rank(node[2], 0, "num"));
  check(count > 0, "num must be positive, not", {count});
  const Value i = iota(count);
  const Value between = start + (stop - start) / cast(count - 1, start.dtype()) * cast(i, start.dtype());
  return {select(equal(i, 0), start, select(equal(i, count - 1), stop, between))};
}

Values lower_one_hot(const OpNode& node) {
  const int rank = node[0].rank() + 1;
  const int axis = normalize_axis(node.integer("axis", -1), rank);
  const Value classes = align_left(iota(as_index(with_rank(node[1], 0, "depth"))), rank - axis);
  const Value hot = equal(expand_dims(cast(node[0], DType::I64), axis), classes);
  return {select(hot, with_rank(node[2], 0, "on_value"), with_rank(node[3], 0, "off_value"))};
}

// The two input shapes, made equally long by leading ones.
std::pair<Value, Value> aligned_shapes(const OpNode& node) {
  Values a = elements_of(node[0]);
  Values b = elements_of(node[1]);
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), index(1));
  b.insert(b.begin(), rank - b.size(), index(1));
  const std::pair shapes(make_shape(a), make_shape(b));
  check(equal(shapes.first, shapes.second) | equal(shapes.first, 1) | equal(shapes.second, 1),
        "these shapes do not broadcast together:", {node[0], node[1]});
  return shapes;
}

Values lower_broadcast_args(const OpNode& node) {
  const auto [a, b] = aligned_shapes(node);
  return {cast(select(equal(a, 1), b, a), node[0].dtype())};
}

Values lower_broadcast_gradient_args(const OpNode& node) {
  const auto [a, b] = aligned_shapes(node);
  const bool same_rank = node[0].dim(0) == node[1].dim(0);
  const Value differ =
      same_rank ? reduce_all(ReduceFn::Max, not_equal(a, b)) : constant(Tensor::scalar(true));
  const auto reduced = [&](Value shape) {
    return cast(flatten(non_zero(equal(shape, 1) & differ)), node[0].dtype());
  };
  return {reduced(a), reduced(b)};
}

Values lower_concat_offset(const OpNode& node) {
  const Value first = with_rank(node[1], 1, "a shape");
  const int rank = static_cast<int>(elements_of(first).size());
  const Value joined = equal(iota(index(rank)), axis_input(node, 0, rank));
  Values offsets = {zeros_like(first)};
  for (const Value shape : node.inputs(1)) {
    check(joined | equal(shape, first), "the shapes may differ only along the axis, but are", {first, shape});
    offsets.push_back(offsets.back() + where(joined, shape, 0));
  }
  offsets.pop_back();
  return offsets;
}

Values lower_unravel_index(const OpNode& node) {
  const Value flat = node[0];
  const Value dims = with_rank(node[1], 1, "dims");
  if (flat.rank() > 1) with_rank(flat, 1, "the indices");
  check(dims > 0, "dims must be positive, not", {dims});
  check(flat < reduce_all(ReduceFn::Prod, dims), "an index is out of range for the shape", {dims});
  const Value strides = apply(Cumulative{ReduceFn::Prod, 0, true, true}, {dims});
  const int rank = flat.rank() + 1;
  return {floor_mod(flat, align_left(strides * dims, rank)) / align_left(strides, rank)};
}

// For each letter of `from`, its place in `to`.
Value places_of_axes(const std::string& from, const std::string& to) {
  if (!std::ranges::is_permutation(from, to)) fail("{} is not a permutation of {}", quote(from), quote(to));
  Shape places;
  for (const char letter : from) places.push_back(static_cast<int64_t>(to.find(letter)));
  return indices(places);
}

Values lower_data_format_dim_map(const OpNode& node) {
  const Value places = places_of_axes(node.text("src_format", "NHWC"), node.text("dst_format", "NCHW"));
  return {cast(gather(places, floor_mod(cast(node[0], DType::I64), size_of(places))), node[0].dtype())};
}

Values lower_data_format_permute(const OpNode& node) {
  std::string source = node.text("src_format", "NHWC");
  std::string target = node.text("dst_format", "NCHW");
  const int64_t length = with_rank_at_least(node[0], 1, "the input").dim(0);
  if (length == kUnknown) needs_static("the length of the input must be known");
  if (length == std::ssize(source) - 2) {
    for (std::string* format : {&source, &target}) {
      std::erase_if(*format, [](char axis) { return axis == 'N' || axis == 'C'; });
    }
  }
  if (length != std::ssize(source)) fail("{} entries do not suit the format {}", length, quote(source));
  return {gather(node[0], places_of_axes(target, source))};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"Shape ShapeN", lower_shape},
    {"Size", [](N n) -> Values { return {as_out_type(n, size_of(n[0]))}; }},
    {"Rank", [](N n) -> Values { return {scalar(DType::I32, n[0].rank())}; }},
    {"Reshape", [](N n) -> Values { return {reshape(n[0], shape_input(n, 1))}; }},
    {"ExpandDims", [](N n) -> Values { return {expand_dims(n[0], axis_input(n, 1, n[0].rank() + 1))}; }},
    {"Squeeze", lower_squeeze},
    {"Transpose ConjugateTranspose", lower_transpose},
    {"BroadcastTo", [](N n) -> Values { return {broadcast(n[0], shape_input(n, 1))}; }},
    {"Fill", lower_fill},
    {"Empty", [](N n) -> Values { return {zeros(n.dtype("dtype"), shape_input(n, 0))}; }},
    {"ZerosLike", [](N n) -> Values { return {zeros_like(n[0])}; }},
    {"OnesLike", [](N n) -> Values { return {full_like(n[0], 1)}; }},
    {"Range", lower_range},
    {"LinSpace", lower_lin_space},
    {"OneHot", lower_one_hot},
    {"BroadcastArgs", lower_broadcast_args},
    {"BroadcastGradientArgs", lower_broadcast_gradient_args, "r0 r1"},
    {"ConcatOffset", lower_concat_offset},
    {"UnravelIndex", lower_unravel_index},
    {"DataFormatDimMap", lower_data_format_dim_map},
    {"DataFormatVecPermute", lower_data_format_permute},
};

}  // namespace

OpTable shape_ops() { return kOps; }

}  // namespace thaw::tf
