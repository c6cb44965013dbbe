// Ops that make shapes and tensors, or place elements.

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tensorflow/single_ops.h"
#include "frontends/tflite/integers.h"
#include "frontends/tflite/row_updates.h"

namespace thaw::tflite {
namespace {

using namespace ir;
using N = const OpNode&;

// What stands for zero among the first input's elements.
Value zero_of(const OpNode& node) {
  const bool is_stored = is_integer(node[0].dtype()) && node.info(0).is_quantized();
  return is_stored ? node.grid(0).zero_point() : scalar(node[0].dtype(), 0);
}

Values lower_reshape(const OpNode& node) {
  if (node.has(1) && node[1].rank() == 1 && is_integer(node[1].dtype())) return {reshape(node[0], node[1])};
  const Shape& shape = node.option("shape").integers;
  return {reshape(node[0], indices(shape == Shape{0} ? Shape() : shape))};  // Old files' way to say "scalar".
}

Values lower_squeeze(const OpNode& node) {
  if (node.option("squeeze_dims").integers.empty() && !node[0].type().is_static())
    needs_static("which axes have the size 1 must be known before the run");
  return node.tensorflow("Squeeze", {node[0]});
}

Values lower_strided_slice(const OpNode& node) {
  const Value end = node.flag("offset") ? node[1] + node[2] : node[2];
  return node.tensorflow("StridedSlice", {node[0], node[1], end, node[3]});
}

Value join_parts(const OpNode& node, const Values& parts) {
  return concat(parts, static_cast<int>(node.integer("axis")));
}

Values lower_concatenation(const OpNode& node) {
  if (node.integer("activation") != 0) unsupported("a fused activation is not supported");
  return {join_parts(node, node.inputs())};
}

// Converters give all the parts one grid, but for the old ones of uint8.
Values lower_quantized_concatenation(const OpNode& node) {
  const Grid out = node.result_grid();
  Values parts = node.inputs();
  for (int i = 0; i < std::ssize(parts); ++i) {
    const Grid in = node.grid(i);
    if (in.scale == out.scale && in.zero == out.zero) continue;
    const float factor = in.scale * (1 / out.scale), bias = static_cast<float>(-in.zero) * factor;
    const Grid unit = {out.dtype, 1, out.zero};
    parts[i] = look_up(parts[i], out.dtype,
                       [&](int32_t x) { return unit.nearest(static_cast<float>(x) * factor + bias); });
  }
  return {join_parts(node, parts)};
}

Values lower_pad(const OpNode& node) {
  return {pad(node[0], node[1], node.has(2) ? node.as_scalar(2) : zero_of(node))};
}

Values lower_mirror_pad(const OpNode& node) {
  return {pad(node[0], node[1], zero_of(node),
              node.integer("symmetric") != 0 ? Pad::Mode::Symmetric : Pad::Mode::Reflect)};
}

Values lower_quantized_space_to_batch(const OpNode& node) {
  const Value zero = cast(zero_of(node), DType::I32);
  const Value tiles =
      node.tensorflow("SpaceToBatchND", {cast(node[0], DType::I32) - zero, node[1], node[2]})[0];
  return {cast(tiles + zero, node[0].dtype())};
}

Values lower_gather(const OpNode& node) {
  return {gather(node[0], node[1], static_cast<int>(node.integer("axis")),
                 static_cast<int>(node.integer("batch_dims")))};
}

// The start is moved so that the update fits.
Values lower_update_slice(const OpNode& node) {
  const Value starts = maximum(minimum(make_shape({node[2]}), shape_of(node[0]) - shape_of(node[1])), 0.0);
  return {apply(UpdateSlice{Shape(node[0].rank(), 1)}, {node[0], node[1], starts})};
}

Values lower_update_row(const OpNode& node) {
  const Value list = tf::with_rank_at_least(node[0], 1, "the list");
  const Value row = reshape(node[1], make_shape({index(1), shape_of(list, 1, list.rank())}));
  const Value starts = make_shape({tf::as_index(node[2]), indices(Shape(list.rank() - 1))});
  return {apply(UpdateSlice{Shape(list.rank(), 1)}, {list, row, starts})};
}

Values lower_one_hot(const OpNode& node) {
  return node.tensorflow("OneHot", {node[0], node.as_scalar(1), node.as_scalar(2), node.as_scalar(3)});
}

Values lower_sparse_to_dense(const OpNode& node) {
  return node.tensorflow("SparseToDense", node.inputs(), {{"validate_indices", tf::attribute::flag(false)}});
}

Values lower_random(const OpNode& node, const char* op) {
  return node.tensorflow(op, node.inputs(), {{"dtype", tf::attribute::type(node.result_dtype())}});
}

constexpr OpEntry kMovementOps[] = {
    {"SHAPE", [](N n) { return Values{shape_of(n[0])}; }, as_stored},
    {"RANK", "Rank", as_stored},
    {"BROADCAST_ARGS", "BroadcastArgs"},
    {"RANGE", "Range"},
    {"FILL", "Fill", as_stored},
    {"ZEROS_LIKE", "ZerosLike"},
    {"ONE_HOT", lower_one_hot, as_stored},
    {"DENSIFY", [](N n) { return Values{n[0]}; }, as_stored},  // Reading the file has done that.
    {"RESHAPE", lower_reshape, as_stored},
    {"SQUEEZE", lower_squeeze, as_stored},
    {"EXPAND_DIMS", "ExpandDims", as_stored},
    {"TRANSPOSE", "Transpose", as_stored},
    {"BROADCAST_TO", "BroadcastTo", as_stored},
    {"TILE", "Tile", as_stored},
    {"SLICE", "Slice", as_stored},
    {"STRIDED_SLICE", lower_strided_slice, as_stored},
    {"DYNAMIC_UPDATE_SLICE", lower_update_slice, as_stored},
    {kUpdateRow, lower_update_row},
    {"SPLIT", "Split", as_stored},
    {"SPLIT_V", "SplitV", as_stored},
    {"UNPACK", "Unpack", as_stored},
    {"PACK", "Pack", as_stored},
    {"CONCATENATION", lower_concatenation, lower_quantized_concatenation},
    {"PAD PADV2", lower_pad, as_stored},
    {"MIRROR_PAD", lower_mirror_pad, as_stored},
    {"REVERSE_V2", "ReverseV2", as_stored},
    {"REVERSE_SEQUENCE", "ReverseSequence", as_stored},
    {"SPACE_TO_DEPTH", "SpaceToDepth", as_stored},
    {"DEPTH_TO_SPACE", "DepthToSpace", as_stored},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND", lower_quantized_space_to_batch},
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND", as_stored},
    {"GATHER", lower_gather, as_stored},
    {"GATHER_ND", "GatherNd", as_stored},
    {"SCATTER_ND", "ScatterNd", as_stored},
    {"SPARSE_TO_DENSE", lower_sparse_to_dense, as_stored},
    {"WHERE", "Where", as_stored},
    {"MATRIX_DIAG", "MatrixDiag", as_stored},
    {"MATRIX_SET_DIAG", "MatrixSetDiag", as_stored},
    {"RANDOM_UNIFORM", [](N n) { return lower_random(n, "RandomUniform"); }},
    {"RANDOM_STANDARD_NORMAL", [](N n) { return lower_random(n, "RandomStandardNormal"); }},
    {"MULTINOMIAL", "Multinomial"},
};

}  // namespace

OpTable movement_ops() { return kMovementOps; }

}  // namespace thaw::tflite
