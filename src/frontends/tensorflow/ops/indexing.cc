// Gathers and scatters, and the segments, partitions and histograms that are made of them.

#include <limits>

#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

Values lower_gather(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 1, "params");
  const Value positions = node[1];
  int axis = node.op() == "GatherV2" ? axis_input(node, 2, x.rank()) : 0;
  int64_t batch_dims = node.integer("batch_dims", 0);
  if (batch_dims < 0) batch_dims += positions.rank();
  if (batch_dims < 0 || batch_dims > std::min(axis, positions.rank())) {
    fail("batch_dims is out of range for axis {} and indices of rank {}", axis, positions.rank());
  }
  return {gather(x, positions, axis, static_cast<int>(batch_dims))};
}

bool ignores_bad_indices(const OpNode& node) { return node.text("bad_indices_policy", "") == "IGNORE"; }

// For positions[..., k], whether each of the k coordinates lies inside x.
Value is_inside(Value x, Value positions) {
  const int64_t depth = positions.dim(-1);
  if (depth == kUnknown) needs_static("the last size of the indices must be known");
  if (depth > x.rank()) fail("the indices have {} coordinates, but the tensor has rank {}", depth, x.rank());
  return (positions >= 0) & (cast(positions, DType::I64) < shape_of(x, 0, static_cast<int>(depth)));
}

Values lower_gather_nd(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 1, "params");
  const Value positions = with_rank_at_least(node[1], 1, "the indices");
  if (!ignores_bad_indices(node)) return {gather_nd(x, positions)};
  const Value inside = is_inside(x, positions);
  const Value found = gather_nd(x, where(inside, positions, 0));
  const Value valid = align_left(reduce(ReduceFn::Min, inside, {positions.rank() - 1}), found.rank());
  return {select(valid, found, zeros(x.dtype(), indices({})))};
}

Value scatter_as(const OpNode& node, Value x, Value positions, Value updates,
                 std::optional<BinaryFn> combine) {
  with_rank_at_least(x, 1, "the tensor");
  with_rank_at_least(positions, 1, "the indices");
  if (x.dtype() == DType::Bool && combine) combine = combine == BinaryFn::Min ? BinaryFn::And : BinaryFn::Or;
  if (!ignores_bad_indices(node)) return scatter(x, positions, updates, {combine});
  return scatter(x, where(is_inside(x, positions), positions, -1), updates, {combine, true});
}

Values lower_scatter_nd(const OpNode& node) {
  const Value blank = zeros(node[1].dtype(), make_shape({with_rank(node[2], 1, "the shape")}));
  return {scatter_as(node, blank, node[0], node[1], BinaryFn::Add)};
}

// What the end of an op's name says about combining: "TensorScatterAdd", "UnsortedSegmentMax".
std::optional<BinaryFn> combiner(std::string_view op) {
  if (op.ends_with("V2")) op.remove_suffix(2);
  if (op.ends_with("Update")) return std::nullopt;
  if (op.ends_with("Sub")) return BinaryFn::Sub;
  if (op.ends_with("Prod")) return BinaryFn::Mul;
  if (op.ends_with("Min")) return BinaryFn::Min;
  if (op.ends_with("Max")) return BinaryFn::Max;
  return BinaryFn::Add;
}

Values lower_tensor_scatter(const OpNode& node) {
  return {scatter_as(node, node[0], node[1], node[2], combiner(node.op()))};
}

Values lower_inplace(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 1, "x");
  const Value rows = floor_mod(cast(with_rank(node[1], 1, "i"), DType::I64), maximum(size_of(x, 0), 1));
  return {scatter(x, expand_dims(rows, 1), node[2], {combiner(node.op())})};
}

Values lower_invert_permutation(const OpNode& node) {
  const Value x = with_rank(node[0], 1, "the permutation");
  const Value inverse = scatter(full_like(x, -1), expand_dims(x, 1), cast(iota(size_of(x)), x.dtype()));
  check(inverse >= 0, "the input is not a permutation:", {x});
  return {inverse};
}

// [count, rest...] where data is [ids' shape..., rest...].
Value segments_shape(Value data, Value ids, Value count) {
  with_rank_at_least(data, ids.rank(), "the data");
  for (int axis = 0; axis < ids.rank(); ++axis) {
    require_same_size(data, axis, ids, axis, "the leading sizes of the data and its ids");
  }
  return make_shape({count, shape_of(data, ids.rank(), data.rank())});
}

Value combine_segments(BinaryFn fn, Value initial, Value data, Value ids, Value count) {
  const Value blank = broadcast(initial, segments_shape(data, ids, count));
  return scatter(blank, expand_dims(cast(ids, DType::I64), -1), data, {fn, true});
}

// What `fn` gives for no operands.
Value identity_of(BinaryFn fn, DType dtype) {
  if (fn == BinaryFn::Add || fn == BinaryFn::Mul) return scalar(dtype, fn == BinaryFn::Add ? 0 : 1);
  return reduce_all(fn == BinaryFn::Min ? ReduceFn::Min : ReduceFn::Max, zeros(dtype, indices({0})));
}

double largest_finite(DType dtype) {
  if (dtype == DType::F16) return 0x1.ffcp15;
  if (dtype == DType::BF16) return 0x1.fep127;
  return dtype == DType::F32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Values lower_unsorted_segment(const OpNode& node) {
  const BinaryFn fn = *combiner(node.op());
  const DType dtype = node[0].dtype();
  Value initial = identity_of(fn, dtype);
  if (is_float(dtype)) initial = minimum(maximum(initial, -largest_finite(dtype)), largest_finite(dtype));
  return {combine_segments(fn, initial, node[0], node[1], as_index(node[2]))};
}

// One more than the largest id, or 0 if there is none.
Value count_ids(Value ids) { return maximum(as_index(reduce_all(ReduceFn::Max, ids)), -1) + 1; }

Values lower_sorted_segment(const OpNode& node) {
  const BinaryFn fn = *combiner(node.op());
  const Value data = node[0];
  const Value ids = cast(with_rank(node[1], 1, "segment_ids"), DType::I64);
  const Value previous = slice_axis(concat({indices({0}), ids}, 0), 0, index(0), size_of(ids));
  check(ids >= previous, "segment_ids must be sorted and not negative");
  const Value count = count_ids(ids);
  const Value combined = combine_segments(fn, identity_of(fn, data.dtype()), data, ids, count);
  const Value sizes =
      align_left(combine_segments(BinaryFn::Add, index(0), full_like(ids, 1), ids, count), data.rank());
  if (node.op() == "SegmentMean") return {combined / cast(maximum(sizes, 1), data.dtype())};
  return {fn == BinaryFn::Min || fn == BinaryFn::Max ? where(sizes > 0, combined, 0) : combined};
}

Values lower_dynamic_partition(const OpNode& node) {
  const Value ids = node[1];
  const int64_t count = output_count(node, "num_partitions", 1);
  check((ids >= 0) & (ids < static_cast<double>(count)), "a partition is out of range");
  const Value rows = reshape(node[0], segments_shape(node[0], ids, size_of(ids)));
  const Value flat_ids = flatten(ids);
  Values parts;
  for (int part = 0; part < count; ++part) parts.push_back(gather_nd(rows, non_zero(equal(flat_ids, part))));
  return parts;
}

Values lower_dynamic_stitch(const OpNode& node) {
  const int count = node.input_count() / 2;
  Values all_ids, all_rows;
  for (int i = 0; i < count; ++i) {
    const Value data = node[count + i];
    all_ids.push_back(flatten(node[i]));
    all_rows.push_back(reshape(data, segments_shape(data, node[i], size_of(node[i]))));
  }
  const Value ids = concat(all_ids, 0);
  const Value rows = concat(all_rows, 0);
  return {scatter(zeros(rows.dtype(), segments_shape(rows, ids, count_ids(ids))), expand_dims(ids, 1), rows)};
}

// Bincount counts all of its input together; DenseBincount counts each row of a matrix apart.
Values lower_bincount(const OpNode& node) {
  const Value values = cast(node[0], DType::I64);
  const Value size = as_index(with_rank(node[1], 0, "size"));
  const DType dtype = node[2].dtype();
  const bool dense = node.op() == "DenseBincount";
  if (dense && values.rank() > 2) with_rank(values, 2, "the input");
  check(values >= 0, "the values to count must not be negative");
  const bool binary_output = node.flag("binary_output", false);
  // With few values in a row, to compare each with every bin is as quick, and shows that rows are
  // independent.
  constexpr int64_t kMostCompared = 8;
  if (dense && values.rank() == 2 && values.dim(1) > 0 && values.dim(1) <= kMostCompared &&
      known_elements(size)[0] > 0 && (binary_output || element_count(node[2].shape()) == 0)) {
    const Value hits = cast(equal(expand_dims(values, 2), iota(size)), dtype);
    return {reduce(binary_output ? ReduceFn::Max : ReduceFn::Sum, hits, {1})};
  }
  const auto ones = [&] { return Values{broadcast(scalar(dtype, 1), make_shape({size_of(values)}))}; };
  const Value weights =
      binary_output ? ones()[0]
                    : if_else(equal(size_of(node[2]), 0), ones, [&] { return Values{flatten(node[2])}; })[0];
  const bool by_row = dense && values.rank() == 2;
  const Value rows = by_row ? size_of(values, 0) : index(1);
  const Value bins = by_row ? values + expand_dims(iota(rows) * size, 1) : values;
  const Value counts = combine_segments(binary_output ? BinaryFn::Max : BinaryFn::Add, scalar(dtype, 0),
                                        weights, flatten(where(values < size, bins, -1)), rows * size);
  return {by_row ? reshape(counts, make_shape({rows, size})) : counts};
}

Values lower_histogram(const OpNode& node) {
  const Value values = cast(flatten(node[0]), DType::F64);
  const Value range = cast(with_rank(node[1], 1, "value_range"), DType::F64);
  const Value low = take(range, 0, 0);
  const Value high = take(range, 0, 1);
  const Value count = as_index(with_rank(node[2], 0, "nbins"));
  check(equal(size_of(range), 2) & (low < high), "value_range must be two ascending numbers, not", {node[1]});
  check(count > 0, "nbins must be positive, not", {count});
  check(equal(values, values), "the values must not be NaN");
  const Value real_count = cast(count, DType::F64);
  const Value width = high / real_count - low / real_count;
  const Value bins = minimum((maximum(values, low) - low) / width, real_count - 1);
  const DType dtype = node.dtype("dtype", DType::I32);
  return {combine_segments(BinaryFn::Add, scalar(dtype, 0), broadcast(scalar(dtype, 1), shape_of(bins)), bins,
                           count)};
}

constexpr OpEntry kOps[] = {
    {"Gather GatherV2", lower_gather},
    {"GatherNd", lower_gather_nd},
    {"ScatterNd", lower_scatter_nd},
    {"TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax "
     "ScatterNdNonAliasingAdd",
     lower_tensor_scatter},
    {"InplaceUpdate InplaceAdd InplaceSub", lower_inplace},
    {"InvertPermutation", lower_invert_permutation},
    {"UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax "
     "SegmentSumV2 SegmentProdV2 SegmentMinV2 SegmentMaxV2",
     lower_unsorted_segment},
    {"SegmentSum SegmentProd SegmentMin SegmentMax SegmentMean", lower_sorted_segment},
    {"DynamicPartition", lower_dynamic_partition},
    {"DynamicStitch ParallelDynamicStitch", lower_dynamic_stitch},
    {"Bincount DenseBincount", lower_bincount},
    {"HistogramFixedWidth", lower_histogram},
};

}  // namespace

OpTable indexing_ops() { return kOps; }

}  // namespace thaw::tf
