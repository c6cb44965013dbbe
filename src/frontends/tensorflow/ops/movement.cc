// Ops that cut, join, repeat, pad and reorder.

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tensorflow/ops/strided_slice.h"
#include "ir/composites.h"

namespace thaw::tf {
namespace {

using namespace ir;

Values lower_concat(const OpNode& node) {
  const bool axis_is_last = node.op() == "ConcatV2";
  const Values parts = node.inputs(axis_is_last ? 0 : 1, node.input_count() - 1);
  return {concat(
      parts, axis_input(node, axis_is_last ? node.input_count() - 1 : 0, node[axis_is_last ? 0 : 1].rank()))};
}

Values lower_pack(const OpNode& node) {
  return {stack(node.inputs(), normalize_axis(node.integer("axis", 0), node[0].rank() + 1))};
}

Values lower_unpack(const OpNode& node) {
  const Value x = node[0];
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const int64_t count = output_count(node, "num", 0);
  check(equal(size_of(x, axis), index(count)), fmt::format("axis {} must have size {}", axis, count));
  Values parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(take(x, axis, i));
  return parts;
}

Values split(Value x, int axis, const Values& sizes) {
  Values parts;
  Value start = index(0);
  for (const Value size : sizes) {
    parts.push_back(slice_axis(x, axis, start, size));
    start = start + size;
  }
  check(equal(start, size_of(x, axis)), "the parts do not add up; their sum and the axis's size are",
        {start, size_of(x, axis)});
  return parts;
}

Values lower_split(const OpNode& node) {
  const Value x = node[1];
  const int axis = axis_input(node, 0, x.rank());
  const int64_t count = output_count(node, "num_split", 1);
  return split(x, axis, Values(count, size_of(x, axis) / index(count)));
}

// A size of -1 stands for whatever is left. If the size is known, so is the choice.
Value size_or_rest(Value size, Value rest) {
  if (const Tensor* known = size.constant()) return known->item<int64_t>() == -1 ? rest : size;
  return select(equal(size, -1), rest, size);
}

Values lower_split_v(const OpNode& node) {
  const Value x = node[0];
  const int axis = axis_input(node, 2, x.rank());
  Values sizes = elements_of(node[1]);
  if (sizes.size() != output_count(node, "num_split", 1)) fail("size_splits must have num_split entries");
  const Value given = make_shape(sizes);
  check(reduce_all(ReduceFn::Sum, cast(given < 0, DType::I64)) <= 1, "only one size may be -1, but they are",
        {given});
  const Value rest = size_of(x, axis) - reduce_all(ReduceFn::Sum, given) - 1;
  for (Value& size : sizes) size = size_or_rest(size, rest);
  return split(x, axis, sizes);
}

Values lower_slice(const OpNode& node) {
  const Value x = node[0];
  const Values starts = elements_of(node[1]);
  Values sizes = elements_of(node[2]);
  if (starts.size() != x.rank() || sizes.size() != x.rank())
    fail("begin and size must have an entry for each axis");
  for (int axis = 0; axis < x.rank(); ++axis)
    sizes[axis] = size_or_rest(sizes[axis], size_of(x, axis) - starts[axis]);
  return {slice(x, make_shape(starts), make_shape(sizes))};
}

Values lower_strided_slice_grad(const OpNode& node) {
  return {StridedSlice(node, zeros(node[4].dtype(), make_shape({node[0]}))).write(node[4])};
}

// Each axis gets a new one before it, along which it is broadcast.
Values lower_tile(const OpNode& node) {
  const Value x = node[0];
  const Values multiples = elements_of(node[1]);
  if (multiples.size() != x.rank()) fail("multiples must have an entry for each axis");
  Values spaced, repeated, joined;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value size = size_of(x, axis);
    const Value multiple = multiples[axis];
    const bool is_repeated = !multiple.constant() || multiple.constant()->item<int64_t>() != 1;
    if (is_repeated) {
      spaced.push_back(index(1));
      repeated.push_back(multiple);
    }
    spaced.push_back(size);
    repeated.push_back(size);
    joined.push_back(is_repeated ? size * multiple : size);
  }
  return {reshape(broadcast(reshape(x, make_shape(spaced)), make_shape(repeated)), make_shape(joined))};
}

Value pad_as(const OpNode& node, Value x) {
  const std::string mode = node.text("mode", "CONSTANT");
  const Value fill =
      node.op() == "PadV2" ? with_rank(node[2], 0, "the padding value") : zeros(x.dtype(), indices({}));
  if (mode == "CONSTANT") return pad(x, node[1], fill);
  if (mode != "REFLECT" && mode != "SYMMETRIC") fail("{} is not a padding mode", quote(mode));
  return pad(x, node[1], fill, mode == "REFLECT" ? Pad::Mode::Reflect : Pad::Mode::Symmetric);
}

// Padding the elements' own positions tells where each one's gradient goes.
Values lower_mirror_pad_grad(const OpNode& node) {
  const Value dy = node[0];
  const Value paddings = cast(with_rank(node[1], 2, "the paddings"), DType::I64);
  const Value dx =
      zeros(dy.dtype(), make_shape(elements_of(shape_of(dy) - reduce(ReduceFn::Sum, paddings, {1}))));
  const Value sources = pad_as(node, reshape(iota(size_of(dx)), shape_of(dx)));
  return {reshape(scatter(flatten(dx), expand_dims(sources, -1), dy, {BinaryFn::Add}), shape_of(dx))};
}

Values lower_reverse(const OpNode& node) {
  Value x = node[0];
  const Shape entries = node.constant_integers(1);
  Shape reversed = entries;  // The first version takes a flag for each axis, and the second a list of axes.
  if (node.op() == "ReverseV2") {
    reversed.assign(x.rank(), 0);
    for (const int64_t axis : entries) {
      if (reversed[normalize_axis(axis, x.rank())]++ > 0) fail("axis {} is given twice", axis);
    }
  }
  if (reversed.size() != x.rank()) fail("dims must have an entry for each axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reversed[axis] != 0) x = reverse(x, axis);
  }
  return {x};
}

Values lower_reverse_sequence(const OpNode& node) {
  const int batch_axis = normalize_axis(node.integer("batch_dim", 0), node[0].rank());
  const int time_axis = normalize_axis(node.integer("seq_dim"), node[0].rank());
  if (batch_axis == time_axis) fail("batch_dim and seq_dim must differ");
  const Value x = move_axis(node[0], batch_axis, 0);
  const int axis = time_axis < batch_axis ? time_axis + 1 : time_axis;
  const Value lengths = expand_dims(cast(with_rank(node[1], 1, "seq_lengths"), DType::I64), 1);
  require_same_size(x, 0, lengths, 0, "the batch size and the number of lengths");
  check((lengths >= 0) & (lengths <= size_of(x, axis)), "a length is out of range in", {node[1]});
  const Value time = iota(size_of(x, axis));
  return {move_axis(gather(x, select(time < lengths, lengths - 1 - time, time), axis, 1), 0, batch_axis)};
}

Values lower_roll(const OpNode& node) {
  Value x = with_rank_at_least(node[0], 1, "the input");
  require_same_shape(node[1], node[2], "shift and axis");
  const Shape axes = node.constant_integers(2);
  const Values shifts = elements_of(reshape(node[1], indices({std::ssize(axes)})));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    const Value size = size_of(x, axis);
    x = gather(x, floor_mod(iota(size) - shifts[i], maximum(size, 1)), axis);
  }
  return {x};
}

int64_t block_size(const OpNode& node) {
  const int64_t size = node.integer("block_size");
  if (size < 2) fail("block_size must be at least 2, but is {}", size);
  return size;
}

Values lower_batch_blocks(const OpNode& node) {
  const bool general = node.op().ends_with("ND");
  const Value x = general ? node[0] : with_rank(node[0], 4, "the input");
  const Shape block = general ? node.constant_integers(1) : Shape(2, block_size(node));
  const Value margins = node[general ? 2 : 1];
  return {node.op().starts_with("Space") ? space_to_batch(x, block, margins)
                                         : batch_to_space(x, block, margins)};
}

Values lower_depth_blocks(const OpNode& node) {
  const Layout layout(node);
  const Value x = layout.to_core(with_rank(node[0], 4, "the input"));
  const Value b = index(block_size(node));
  const Value n = size_of(x, 0), h = size_of(x, 1), w = size_of(x, 2), c = size_of(x, 3);
  const auto regroup = [&](const Values& blocked, const Values& result) {
    const Value swapped = transpose(reshape(x, make_shape(blocked)), {0, 1, 3, 2, 4});
    return layout.from_core(reshape(swapped, make_shape(result)));
  };
  if (node.op() == "SpaceToDepth") {
    check(equal(floor_mod(make_shape({h, w}), b), 0),
          "block_size must divide the height and the width, which are", {h, w});
    return {regroup({n, h / b, b, w / b, b * c}, {n, h / b, w / b, b * b * c})};
  }
  check(equal(floor_mod(c, b * b), 0),
        "the square of block_size must divide the number of channels, which is", {c});
  return {regroup({n, h, w, b, c / b}, {n, h * b, w * b, c / (b * b)})};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"Concat ConcatV2", lower_concat},
    {"ParallelConcat", [](N n) -> Values { return {concat(n.inputs(), 0)}; }},
    {"Pack", lower_pack},
    {"Unpack", lower_unpack},
    {"Split", lower_split},
    {"SplitV", lower_split_v},
    {"Slice", lower_slice},
    {"StridedSlice", [](N n) -> Values { return {StridedSlice(n, n[0]).read()}; }},
    {"TensorStridedSliceUpdate", [](N n) -> Values { return {StridedSlice(n, n[0]).write(n[4])}; }},
    {"StridedSliceGrad", lower_strided_slice_grad},
    {"Tile", lower_tile},
    {"Pad PadV2 MirrorPad", [](N n) -> Values { return {pad_as(n, n[0])}; }},
    {"MirrorPadGrad", lower_mirror_pad_grad},
    {"Reverse ReverseV2", lower_reverse},
    {"ReverseSequence", lower_reverse_sequence},
    {"Roll", lower_roll},
    {"SpaceToBatch SpaceToBatchND BatchToSpace BatchToSpaceND", lower_batch_blocks},
    {"SpaceToDepth DepthToSpace", lower_depth_blocks},
};

}  // namespace

OpTable movement_ops() { return kOps; }

}  // namespace thaw::tf
