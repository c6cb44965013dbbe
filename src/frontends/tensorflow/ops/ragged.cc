// Ragged tensors.

#include "frontends/tensorflow/ops/sparse.h"
#include "host_ops/sparse.h"

namespace thaw::tf {
namespace {

using namespace ir;

Value row_count(Value splits) { return size_of(with_rank(splits, 1, "the row splits"), 0) - 1; }

Values lower_range(const OpNode& node) {
  const Values operands = node.inputs(0, 3);
  Value rows = index(1);
  for (const Value operand : operands) rows = operand.rank() > 0 ? size_of(operand, 0) : rows;
  const Values ranges = host_values(HostFn::RaggedRange, operands,
                                    {{DType::I64, {Size(rows + 1)}}, {node[0].dtype(), {kUnknown}}},
                                    [](Arguments in) { return host_ops::ragged_range(in[0], in[1], in[2]); });
  return {cast(ranges[0], node.dtype("Tsplits", DType::I64)), ranges[1]};
}

Values lower_gather(const OpNode& node) {
  const auto depth = static_cast<int>(output_count(node, "PARAMS_RAGGED_RANK", 1));
  const Value values = with_rank_at_least(node[depth], 1, "the values");
  const Value chosen = node[depth + 1];
  // The inner axes of the indices become uniform rows.
  Values outputs;
  for (int axis = 1; axis < chosen.rank(); ++axis) outputs.push_back(uniform_splits(chosen, axis));
  Value rows = flatten(chosen);
  for (int level = 0; level < depth; ++level) {
    const Value count = level + 1 < depth ? row_count(node[level + 1]) : size_of(values, 0);
    const Values gathered =
        host_values(HostFn::GatherRows, {node[level], count, rows},
                    {{DType::I64, {Size(size_of(rows, 0) + 1)}}, {DType::I64, {kUnknown}}},
                    [](Arguments in) { return host_ops::gather_rows(in[0], in[1].item<int64_t>(), in[2]); });
    // A scalar index leaves the outermost rows out.
    if (level > 0 || chosen.rank() > 0) outputs.push_back(gathered[0]);
    rows = gathered[1];
  }
  for (Value& splits : outputs) splits = cast(splits, node[0].dtype());
  outputs.push_back(gather(values, rows));
  return outputs;
}

Values lower_to_sparse(const OpNode& node) {
  const int depth = node.input_count() - 1;
  Value values = with_rank_at_least(node[depth], 1, "the values");
  const Value inner_shape = shape_of(values, 1, values.rank());
  Values operands = node.inputs(0, depth);
  for (int axis = 1; axis < values.rank(); ++axis) operands.push_back(uniform_splits(values, axis));
  const int64_t rank = depth + values.rank();
  values = flatten(values);
  operands.push_back(size_of(values, 0));
  const Values sparse =
      host_values(HostFn::RaggedIndices, operands, {{DType::I64, {{values, 0}, rank}}, {DType::I64, {rank}}},
                  [](Arguments in) {
                    return host_ops::ragged_indices(in.first(in.size() - 1), in.back().item<int64_t>());
                  });
  return {sparse[0], values, make_shape({slice_axis(sparse[1], 0, index(0), index(depth + 1)), inner_shape})};
}

// The node's partitions from its fourth input on, all as row splits.
Values nested_splits(const OpNode& node) {
  Values levels;
  Value rows;
  int position = 3;
  for (const std::string& kind : node.list("row_partition_types").strings) {
    const Value partition = node[position++];
    if (kind == "FIRST_DIM_SIZE" && !rows) {
      rows = partition;
    } else if (kind == "ROW_SPLITS") {
      levels.push_back(partition);
      rows = take(with_rank(partition, 1, "the row splits"), 0, -1);
    } else if (kind == "VALUE_ROWIDS" && rows) {
      levels.push_back(row_splits(partition, rows));
      rows = size_of(partition, 0);
    } else {
      fail("rows cannot be partitioned by {} here", quote(kind));
    }
  }
  if (levels.empty()) fail("the ragged tensor has no row partition");
  return levels;
}

Values lower_to_tensor(const OpNode& node) {
  const Value values = with_rank_at_least(node[1], 1, "the values");
  Values operands = nested_splits(node);
  const size_t outer_rank = operands.size() + 1;
  // A scalar stands for an unknown shape.
  const size_t rank = outer_rank + values.rank() - 1;
  Values wanted = node[0].rank() == 0 ? Values(rank, index(-1)) : elements_of(node[0]);
  if (wanted.size() != rank)
    fail("the shape has rank {}, but the ragged tensor has rank {}", wanted.size(), rank);
  for (size_t axis = outer_rank; axis < rank; ++axis) {
    const Value size = size_of(values, static_cast<int>(axis - outer_rank) + 1);
    check((wanted[axis] < 0.0) | equal(wanted[axis], size),
          "the shape must agree with the values' inner sizes", {node[0]});
  }
  wanted.resize(outer_rank);
  wanted[0] = where(wanted[0] < 0.0, row_count(operands[0]), wanted[0]);

  Result sources = {DType::I64, {Size(wanted[0])}};
  for (size_t axis = 1; axis < outer_rank; ++axis) {
    sources.sizes.emplace_back(std::max(known_elements(wanted[axis])[0].value_or(kUnknown), kUnknown));
  }
  operands.push_back(size_of(values, 0));
  operands.push_back(make_shape(wanted));
  const Value positions = host_value(HostFn::RaggedSources, operands, sources, [](Arguments in) {
    return host_ops::ragged_sources(in.first(in.size() - 2), in.end()[-2].item<int64_t>(), in.back());
  });
  const Value padding = broadcast(node[2], make_shape({index(1), shape_of(values, 1, values.rank())}));
  return {gather(concat({values, padding}, 0), positions)};
}

// Where TensorFlow has a variant, as when it maps over rows, Thaw has a string.
Values lower_to_variant(const OpNode& node) {
  const bool by_row = node.flag("batched_input");
  const Result packed = by_row ? Result{DType::String, {Size(row_count(node[0]))}} : Result{DType::String};
  with_rank_at_least(node[node.input_count() - 1], 1, "the values");
  return {host_value("pack_ragged", node.inputs(), packed,
                     [=](Arguments in) { return host_ops::pack_ragged(in, by_row); })};
}

Values lower_from_variant(const OpNode& node) {
  const Value packed = node[0];
  const int64_t levels = output_count(node, "output_ragged_rank", packed.rank());
  Values outputs;
  for (int axis = 1; axis < packed.rank(); ++axis) outputs.push_back(uniform_splits(packed, axis));
  // No attribute gives the values' rank. Most files note each node's shapes, and most values are vectors.
  const std::vector<PartialShape>& noted = node.list("_output_shapes").shapes;
  Shape shape = noted.empty() ? Shape{} : noted.back().value_or(Shape{});
  shape.resize(std::max<size_t>(shape.size(), 1));
  shape[0] = kUnknown;
  std::vector<Result> results(levels - outputs.size(), {DType::I64, {kUnknown}});
  results.push_back({node.dtype("Tvalues"), {shape.begin(), shape.end()}});
  std::replace(shape.begin(), shape.end(), kUnknown, int64_t{0});
  const Values parts =
      host_values("unpack_ragged", {packed}, results,
                  [depth = levels - packed.rank(), none = Tensor(results.back().dtype, shape)](Arguments in) {
                    return host_ops::unpack_ragged(in[0], depth, none);
                  });
  outputs.insert(outputs.end(), parts.begin(), parts.end());
  for (int64_t level = 0; level < levels; ++level)
    outputs[level] = cast(outputs[level], node.dtype("Tsplits", DType::I64));
  return outputs;
}

Values lower_fill_empty_rows(const OpNode& node) {
  const Value rows = expand_dims(with_rank(node[0], 1, "the row ids"), 1);
  Values filled = fill_empty_rows(rows, with_rank(node[1], 1, "the values"), node[2], node[3]);
  filled[0] = flatten(filled[0]);
  return filled;
}

Value rows_and_values(const OpNode& node) {
  const Value values = cast(with_rank(node[1], 1, "the values"), DType::I64);
  return stack({row_ids(node[0], values), values}, 1);
}

Values lower_bincount(const OpNode& node) {
  const Value shape = make_shape({row_count(node[0]), node[2]});
  return {count_into(shape, rows_and_values(node), node[3], node.flag("binary_output", false))};
}

Values lower_count(const OpNode& node) {
  return count_sparsely(node, row_count(node[0]), rows_and_values(node), node[2]);
}

constexpr OpEntry kOps[] = {
    {"RaggedRange", lower_range, "rt_nested_splits rt_dense_values"},
    {"RaggedGather", lower_gather, "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values"},
    {"RaggedTensorToSparse", lower_to_sparse, "sparse_indices sparse_values sparse_dense_shape"},
    {"RaggedTensorToTensor", lower_to_tensor},
    {"RaggedFillEmptyRows", lower_fill_empty_rows,
     "output_value_rowids output_values empty_row_indicator reverse_index_map"},
    {"RaggedTensorToVariant", lower_to_variant},
    {"RaggedTensorFromVariant", lower_from_variant,
     "output_nested_splits*output_ragged_rank output_dense_values"},
    {"RaggedBincount", lower_bincount},
    {"RaggedCountSparseOutput", lower_count, "output_indices output_values output_dense_shape"},
};

}  // namespace

OpTable ragged_ops() { return kOps; }

}  // namespace thaw::tf
