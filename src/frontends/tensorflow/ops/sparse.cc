#include "frontends/tensorflow/ops/sparse.h"

#include "base/limits.h"
#include "host_ops/sparse.h"

namespace thaw::tf {

using namespace ir;

namespace {

Value column(Value vector) { return expand_dims(vector, 1); }

Value positions_of(Value mask) { return flatten(non_zero(mask)); }

// (the distinct indices in order, where each given one is among them as a column).
Values group(Value indices) {
  const Values groups = host_values(HostFn::GroupIndices, {indices},
                                    {{DType::I64, {kUnknown, {indices, 1}}}, {DType::I64, {{indices, 0}}}},
                                    [](Arguments in) { return host_ops::group_indices(in[0]); });
  return {groups[0], column(groups[1])};
}

Value sum_into(Value shape, Value positions, Value values) {
  return scatter(zeros(values.dtype(), shape), positions, values, {BinaryFn::Add});
}

// Places that no value reaches hold 0.
Value combine_into(Value shape, Value positions, Value values, BinaryFn fn) {
  if (fn == BinaryFn::Add) return sum_into(shape, positions, values);
  return scatter(scatter(zeros(values.dtype(), shape), positions, values), positions, values, {fn});
}

Value dense_sizes(const SparseValue& x) { return reshape(x.shape, indices({x.rank()})); }

void check_strictly_ascending(Value positions, Value shape) {
  Value offsets = zeros(DType::I64, shape_of(positions, 0, 1));
  const Values sizes = elements_of(shape);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    offsets = offsets * sizes[axis] + take(positions, 1, axis);
  const Value previous = slice_axis(concat({indices({-1}), offsets}, 0), 0, index(0), size_of(offsets, 0));
  check(previous < offsets, "sparse indices must be in row-major order, without repeats");
}

Values lower_to_dense(const OpNode& node) {
  const Value positions = cast(align_left(node[0], 2), DType::I64);
  const Value shape = with_rank(node[1], 1, "the dense shape");
  require_same_size(with_rank(positions, 2, "the indices"), 1, shape, 0, "the indices' width and the rank");
  const Value sizes = make_shape(elements_of(shape));
  const Value background = broadcast(with_rank(node[3], 0, "the default value"), sizes);
  const Value values = node[2].rank() == 0 ? broadcast(node[2], shape_of(positions, 0, 1)) : node[2];
  const Value dense =
      scatter(background, reshape(positions, make_shape({size_of(positions, 0), size_of(sizes, 0)})), values);
  if (node.flag("validate_indices", true)) check_strictly_ascending(positions, sizes);
  return {dense};
}

Values lower_reshape(const OpNode& node) {
  const Size rank(with_rank(node[2], 1, "the new shape"), 0);
  return host_values(HostFn::ReshapeSparse, node.inputs(0, 3),
                     {{DType::I64, {{node[0], 0}, rank}}, {DType::I64, {rank}}},
                     [](Arguments in) { return host_ops::reshape_sparse(in[0], in[1], in[2]); });
}

Values lower_reorder(const OpNode& node) {
  const SparseValue ordered = reorder(SparseValue(node, 0));
  return {ordered.indices, ordered.values};
}

Values lower_fill_empty_rows(const OpNode& node) {
  const SparseValue x(node, 0);
  return fill_empty_rows(x.indices, x.values, x.size(0), node[3]);
}

// A vector of the tensor's rank, which is 1 at the axis and 0 elsewhere.
Value unit_vector(int rank, int axis) {
  Shape unit(rank);
  unit[axis] = 1;
  return indices(unit);
}

Values lower_concat(const OpNode& node) {
  const auto count = static_cast<int>(output_count(node, "N", 1));
  Values all_indices;
  Value shape;
  for (int i = 0; i < count; ++i) {
    const SparseValue part(node[i], node[count + i], node[2 * count + i]);
    const Value along = unit_vector(part.rank(), normalize_axis(node.integer("concat_dim"), part.rank()));
    if (i == 0) shape = part.shape * (1 - along);
    check(equal((shape - part.shape) * (1 - along), 0.0), "the sparse tensors differ in shape off the axis",
          {part.shape});
    all_indices.push_back(part.indices + shape * along);
    shape = shape + part.shape * along;
  }
  return reorder({concat(all_indices, 0), concat(node.inputs(count, count), 0), shape}).parts();
}

Values slice_sparse(const SparseValue& x, Value start, Value size) {
  const Value shifted = x.indices - start;
  const Value kept = positions_of(reduce(ReduceFn::Min, (shifted >= 0.0) & (shifted < size), {1}));
  return {gather(shifted, kept), gather(x.values, kept), maximum(minimum(size, x.shape - start), 0.0)};
}

Values lower_slice(const OpNode& node) {
  const SparseValue x(node, 0);
  require_same_shape(x.shape, node[3], "the dense shape and the start");
  require_same_shape(x.shape, node[4], "the dense shape and the size");
  return slice_sparse(x, node[3], node[4]);
}

// The first pieces take what an even division leaves over.
Values lower_split(const OpNode& node) {
  const SparseValue x(node, 1);
  const int axis = axis_input(node, 0, x.rank());
  const int64_t count = output_count(node, "num_split", 1);
  check(x.size(axis) >= index(count), "there are more pieces than positions along the axis", {x.shape});
  const Value along = unit_vector(x.rank(), axis);
  const auto boundary = [&](int64_t piece) {
    return x.size(axis) / index(count) * index(piece) +
           minimum(floor_mod(x.size(axis), index(count)), index(piece));
  };
  Values outputs(3 * count);
  for (int64_t piece = 0; piece < count; ++piece) {
    const Value size = x.shape * (1 - along) + (boundary(piece + 1) - boundary(piece)) * along;
    const Values parts = slice_sparse(x, boundary(piece) * along, size);
    for (int part = 0; part < 3; ++part) outputs[part * count + piece] = parts[part];
  }
  return outputs;
}

Values lower_segments(const OpNode& node) {
  const Value data = with_rank_at_least(node[0], 1, "the data");
  const Value ids = cast(with_rank(node[2], 1, "the segment ids"), DType::I64);
  require_same_shape(node[1], ids, "the indices and the segment ids");
  const Value padded_ids = concat({indices({0}), ids}, 0);
  check(slice_axis(padded_ids, 0, index(0), size_of(ids, 0)) <= ids,
        "segment ids must be sorted and not negative");
  const Value count = node.op().ends_with("WithNumSegments")
                          ? as_index(node[3])
                          : maximum(reduce_all(ReduceFn::Max, ids), -1) + 1;
  const Value rows = widen(gather(data, node[1]));
  const Value sums = sum_into(make_shape({count, shape_of(data, 1, data.rank())}), column(ids), rows);
  if (node.op().starts_with("SparseSegmentSum")) return {cast(sums, data.dtype())};
  const Value ones = broadcast(scalar(sums.dtype(), 1), shape_of(ids));
  const Value sizes = align_left(maximum(sum_into(make_shape({count}), column(ids), ones), 1), sums.rank());
  return {cast(sums / (node.op().starts_with("SparseSegmentMean") ? sizes : sqrt(sizes)), data.dtype())};
}

Values lower_dense_matmul(const OpNode& node) {
  const SparseValue a(node, 0);
  if (a.rank() != 2) fail("the sparse operand must be a matrix, but has rank {}", a.rank());
  const int inner = node.flag("adjoint_a", false) ? 0 : 1;
  Value b = with_rank(node[3], 2, "the dense operand");
  if (node.flag("adjoint_b", false)) b = conjugate(transpose(b, {1, 0}));
  check(equal(a.size(inner), size_of(b, 0)), "the matrices' inner sizes differ", {a.shape, shape_of(b)});
  const Value factors = column(inner == 0 ? conjugate(a.values) : a.values);
  const Value products = widen(gather(b, a.coordinates(inner))) * widen(factors);
  const Value shape = make_shape({a.size(1 - inner), size_of(b, 1)});
  return {cast(sum_into(shape, column(a.coordinates(1 - inner)), products), b.dtype())};
}

Values lower_dense_add(const OpNode& node) {
  const SparseValue a(node, 0);
  const Value b = with_rank(node[3], a.rank(), "the dense operand");
  check(equal(a.shape, shape_of(b)), "the operands must have one shape", {a.shape, shape_of(b)});
  return {scatter(b, a.indices, a.values, {BinaryFn::Add})};
}

template <BinaryFn Fn>
Values lower_dense_pointwise(const OpNode& node) {
  const SparseValue a(node, 0);
  const int missing = a.rank() - node[3].rank();
  if (missing < 0) fail("the dense operand has a higher rank than the sparse one");
  const Value sizes = make_shape({indices(Shape(missing, 1)), shape_of(node[3])});
  check(equal(sizes, 1) | equal(sizes, a.shape), "the dense operand must broadcast to the sparse one",
        {sizes, a.shape});
  return {binary(Fn, a.values, gather_nd(reshape(node[3], sizes), where(equal(sizes, 1), 0.0, a.indices)))};
}

// (the union of two tensors' indices, each one's values there).
Values align(const SparseValue& a, const SparseValue& b) {
  require_same_shape(a.shape, b.shape, "the dense shapes");
  check(equal(a.shape, b.shape), "the operands must have one shape", {a.shape, b.shape});
  const Values groups = group(concat({a.indices, b.indices}, 0));
  const auto spread = [&](Value values, Value first) {
    return sum_into(shape_of(groups[0], 0, 1), slice_axis(groups[1], 0, first, size_of(values, 0)), values);
  };
  return {groups[0], spread(a.values, index(0)), spread(b.values, size_of(a.values, 0))};
}

template <BinaryFn Fn>
Values lower_sparse_pointwise(const OpNode& node) {
  const Values aligned = align(SparseValue(node, 0), SparseValue(node, 3));
  return {aligned[0], binary(Fn, aligned[1], aligned[2])};
}

// The threshold drops only sums of two entries.
Values lower_add(const OpNode& node) {
  const SparseValue a(node, 0);
  const SparseValue b(node, 3);
  const Values aligned = align(a, b);
  const Values present = align({a.indices, full_like(a.coordinates(0), 1), a.shape},
                               {b.indices, full_like(b.coordinates(0), 1), b.shape});
  const Value sums = aligned[1] + aligned[2];
  const DType real = node[6].dtype();
  const Value parts = bitcast(sums, real);
  const Value magnitudes =
      is_complex(sums.dtype()) ? sqrt(reduce(ReduceFn::Sum, parts * parts, {1})) : abs(sums);
  const Value kept = positions_of(equal(present[1] * present[2], 0.0) | (magnitudes >= node[6]));
  return {gather(aligned[0], kept), gather(sums, kept), a.shape};
}

template <BinaryFn Fn>
Values lower_reduce(const OpNode& node) {
  const SparseValue x(node, 0);
  Shape is_kept(x.rank(), 1);
  for (const int64_t axis : node.constant_integers(3)) is_kept[normalize_axis(axis, x.rank())] = 0;
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_kept[axis] != 0 || node.flag("keep_dims", false)) axes.push_back(axis);
  }
  const Value positions = gather(x.indices * indices(is_kept), indices(axes), 1);
  const Value shape = gather(where(equal(indices(is_kept), 1), dense_sizes(x), 1), indices(axes));
  if (!node.op().ends_with("Sparse")) return {combine_into(shape, positions, x.values, Fn)};
  const Values groups = group(positions);
  return {groups[0], combine_into(shape_of(groups[0], 0, 1), groups[1], x.values, Fn), shape};
}

Values lower_softmax(const OpNode& node) {
  const SparseValue x = reorder(SparseValue(node, 0));
  if (x.rank() < 2) fail("the input must have rank 2 or more");
  const Values rows = group(slice_axis(x.indices, 1, index(0), index(x.rank() - 1)));
  const auto per_row = [&](Value values, BinaryFn fn) {
    return gather_nd(combine_into(shape_of(rows[0], 0, 1), rows[1], values, fn), rows[1]);
  };
  const Value powers = exp(widen(x.values) - per_row(widen(x.values), BinaryFn::Max));
  return {cast(powers / per_row(powers, BinaryFn::Add), x.values.dtype())};
}

// Each entry's row, if the tensor has rows, and its value.
Value rows_and_values(const SparseValue& x) {
  if (x.rank() < 1 || x.rank() > 2) fail("the input must have rank 1 or 2, not {}", x.rank());
  return concat({slice_axis(x.indices, 1, index(0), index(x.rank() - 1)), column(cast(x.values, DType::I64))},
                1);
}

Value leading_sizes(const SparseValue& x) { return slice_axis(x.shape, 0, index(0), index(x.rank() - 1)); }

Values lower_bincount(const OpNode& node) {
  const SparseValue x(node, 0);
  const Value positions = rows_and_values(x);
  return {count_into(make_shape({leading_sizes(x), node[3]}), positions, node[4],
                     node.flag("binary_output", false))};
}

Values lower_count(const OpNode& node) {
  const SparseValue x = node.op() == "DenseCountSparseOutput" ? every_element(node[0]) : SparseValue(node, 0);
  const Value positions = rows_and_values(x);
  return count_sparsely(node, leading_sizes(x), positions, node[node.input_count() - 1]);
}

Values combine_sets(const SparseValue& a, const SparseValue& b, host_ops::SetOperation operation) {
  return host_values(
      HostFn::CombineSets,
      {a.indices, a.values, a.shape, b.indices, b.values, b.shape, index(static_cast<int>(operation))},
      sparse_results(a.values.dtype(), {a.shape, 0}), [=](Arguments in) {
        return host_ops::combine_sets({in[0], in[1], in[2]}, {in[3], in[4], in[5]}, operation);
      });
}

Values lower_set_operation(const OpNode& node) {
  const bool first_is_dense = node.op().starts_with("Dense");
  const SparseValue a = first_is_dense ? every_element(node[0]) : SparseValue(node, 0);
  const SparseValue b = node.op().starts_with("DenseToDense") ? every_element(node[1])
                                                              : SparseValue(node, first_is_dense ? 1 : 3);
  const int operation = choice(node, "set_operation", {"union", "intersection", "a-b", "b-a"});
  return combine_sets(a, b, static_cast<host_ops::SetOperation>(operation));
}

Values lower_set_size(const OpNode& node) {
  const SparseValue x(node, 0);
  const Value members = combine_sets(x, x, host_ops::SetOperation::Union)[0];
  const Value ones = broadcast(scalar(DType::I32, 1), shape_of(members, 0, 1));
  return {sum_into(leading_sizes(x), slice_axis(members, 1, index(0), index(x.rank() - 1)), ones)};
}

Values lower_edit_distance(const OpNode& node) {
  const int rank = std::max(SparseValue(node, 0).rank() - 1, 0);
  return {host_value("edit_distances", node.inputs(0, 6), {DType::F32, std::vector<Size>(rank, kUnknown)},
                     [normalize = node.flag("normalize", true)](Arguments in) {
                       return host_ops::edit_distances({in[0], in[1], in[2]}, {in[3], in[4], in[5]},
                                                       normalize);
                     })};
}

// The weights, or ones if there are none.
Value weights_or_ones(Value weights, Value count) {
  const Value given = size_of(weights);
  check(equal(given, 0.0) | equal(given, count), "there must be one weight for each value, or none",
        {given, count});
  const Value ones = broadcast(scalar(weights.dtype(), 1), make_shape({count - minimum(given, count)}));
  return reshape(concat({flatten(weights), ones}, 0), make_shape({count}));
}

constexpr std::string_view kSparseOutputs = "output_indices output_values output_shape";
constexpr std::string_view kEntryOutputs = "output_indices output_values";

constexpr OpEntry kOps[] = {
    {"SparseToDense", lower_to_dense},
    {"SparseReshape", lower_reshape, "output_indices output_shape"},
    {"SparseReorder", lower_reorder, kEntryOutputs},
    {"SparseFillEmptyRows", lower_fill_empty_rows,
     "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseConcat", lower_concat, kSparseOutputs},
    {"SparseSlice", lower_slice, kSparseOutputs},
    {"SparseSplit", lower_split, "output_indices*num_split output_values*num_split output_shape*num_split"},
    {"SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
     "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
     lower_segments},
    {"SparseTensorDenseMatMul", lower_dense_matmul},
    {"SparseTensorDenseAdd", lower_dense_add},
    {"SparseDenseCwiseAdd", lower_dense_pointwise<BinaryFn::Add>},
    {"SparseDenseCwiseMul", lower_dense_pointwise<BinaryFn::Mul>},
    {"SparseDenseCwiseDiv", lower_dense_pointwise<BinaryFn::Div>},
    {"SparseSparseMinimum", lower_sparse_pointwise<BinaryFn::Min>, kEntryOutputs},
    {"SparseSparseMaximum", lower_sparse_pointwise<BinaryFn::Max>, kEntryOutputs},
    {"SparseAdd", lower_add, "sum_indices sum_values sum_shape"},
    {"SparseReduceSum", lower_reduce<BinaryFn::Add>},
    {"SparseReduceMax", lower_reduce<BinaryFn::Max>},
    {"SparseReduceSumSparse", lower_reduce<BinaryFn::Add>, kSparseOutputs},
    {"SparseReduceMaxSparse", lower_reduce<BinaryFn::Max>, kSparseOutputs},
    {"SparseSoftmax", lower_softmax},
    {"SparseBincount", lower_bincount},
    {"DenseCountSparseOutput SparseCountSparseOutput", lower_count,
     "output_indices output_values output_dense_shape"},
    {"DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation", lower_set_operation,
     "result_indices result_values result_shape"},
    {"SetSize", lower_set_size},
    {"EditDistance", lower_edit_distance},
};

}  // namespace

SparseValue::SparseValue(Value indices, Value values, Value shape)
    : indices(cast(with_rank(indices, 2, "the sparse indices"), DType::I64)),
      values(with_rank(values, 1, "the sparse values")),
      shape(cast(with_rank(shape, 1, "the dense shape"), DType::I64)) {
  require_same_size(indices, 0, values, 0, "the numbers of sparse indices and values");
  require_same_size(indices, 1, shape, 0, "the indices' width and the rank");
  // Either may be the one that tells the rank.
  const int64_t known = std::max(indices.dim(1), shape.dim(0));
  if (known == kUnknown) return;
  this->indices = reshape(this->indices, make_shape({size_of(indices, 0), index(known)}));
  this->shape = reshape(this->shape, ir::indices({known}));
}

int SparseValue::rank() const {
  if (shape.dim(0) == kUnknown) needs_static("the rank of a sparse tensor must be known");
  if (shape.dim(0) > kMaxRank)
    fail("a sparse tensor has rank {}, but the limit is {}", shape.dim(0), kMaxRank);
  return static_cast<int>(shape.dim(0));
}

SparseValue reorder(const SparseValue& x) {
  const Value order = host_value(HostFn::SparseOrder, {x.indices}, shaped_like(DType::I64, x.values),
                                 [](Arguments in) { return host_ops::sparse_order(in[0]); });
  return {gather(x.indices, order), gather(x.values, order), x.shape};
}

SparseValue every_element(Value x) {
  return {non_zero(broadcast(scalar(DType::Bool, 1), shape_of(x))), flatten(x), shape_of(x)};
}

Value row_ids(Value row_splits, Value values) {
  return host_value(HostFn::RowIds, {row_splits, size_of(values, 0)}, {DType::I64, {{values, 0}}},
                    [](Arguments in) { return host_ops::row_ids(in[0], in[1].item<int64_t>()); });
}

Value row_splits(Value row_ids, Value row_count) {
  return host_value(HostFn::RowSplits, {row_ids, as_index(row_count)},
                    {DType::I64, {Size(as_index(row_count) + 1)}},
                    [](Arguments in) { return host_ops::row_splits_from_ids(in[0], in[1].item<int64_t>()); });
}

Values fill_empty_rows(Value indices, Value values, Value row_count, Value fill) {
  const std::vector<Result> results = {{DType::I64, {kUnknown, {indices, 1}}},
                                       {DType::I64, {kUnknown}},
                                       {DType::Bool, {Size(row_count)}},
                                       shaped_like(DType::I64, values)};
  Values filled =
      host_values(HostFn::FillEmptyRows, {indices, as_index(row_count)}, results,
                  [](Arguments in) { return host_ops::fill_empty_rows(in[0], in[1].item<int64_t>()); });
  filled[1] = gather(concat({values, expand_dims(with_rank(fill, 0, "the default value"), 0)}, 0), filled[1]);
  return filled;
}

Value count_into(Value shape, Value indices, Value weights, bool binary) {
  const Value bins = take(indices, 1, -1);
  check(bins >= 0.0, "the values to count must not be negative");
  const Value kept = positions_of(bins < take(shape, 0, -1));
  const Value positions = gather(indices, kept);
  if (binary)
    return scatter(zeros(weights.dtype(), shape), positions,
                   broadcast(scalar(weights.dtype(), 1), shape_of(kept)));
  return sum_into(shape, positions, gather(weights_or_ones(weights, size_of(indices, 0)), kept));
}

Values count_sparsely(const OpNode& node, Value leading_shape, Value indices, Value weights) {
  const Value bins = take(indices, 1, -1);
  check(bins >= 0.0, "the values to count must not be negative");
  const int64_t limit = node.integer("maxlength", -1);
  const Value size = limit >= 0 ? index(limit)
                                : maximum(maximum(reduce_all(ReduceFn::Max, bins), 0.0) + 1,
                                          index(node.integer("minlength", -1)));
  const Value kept = positions_of(bins < size);
  const Values groups = group(gather(indices, kept));
  const Value kept_weights = gather(weights_or_ones(weights, size_of(indices, 0)), kept);
  return {groups[0],
          count_into(shape_of(groups[0], 0, 1), groups[1], kept_weights, node.flag("binary_output")),
          make_shape({leading_shape, size})};
}

OpTable sparse_ops() { return kOps; }

}  // namespace thaw::tf
