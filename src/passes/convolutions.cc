// Padding and dilation that a model spells as separate ops become attributes of its convolutions.

#include "base/convert.h"
#include "ir/composites.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

// How far a pattern may stretch, in nodes.
constexpr int kMaxPath = 24;

// A value as zeros around a smaller one.
struct Padded {
  Value inner;
  Shape paddings;  // [rank, 2]
};

bool is_zero(Value x) { return x.constant() && is_plain(x.dtype()) && to_doubles(*x.constant())[0] == 0; }

std::optional<Padded> as_padded(Value x, int budget) {
  const Node& node = *x.node;
  if (const auto* op = node.op.get_if<Pad>()) {
    const std::optional<Shape> paddings = constant_integers(node.inputs[1]);
    if (op->mode != Pad::Mode::Constant || !paddings || !is_zero(node.inputs[2]) ||
        element_count(node.inputs[0].shape()) == 0) {
      return {};
    }
    return Padded{node.inputs[0], *paddings};
  }
  const auto sources = budget > 0 ? source_axes(node) : std::nullopt;
  const auto source = sources ? as_padded(node.inputs[0], budget - 1) : std::nullopt;
  if (!source) return {};
  Shape paddings, shape = x.shape();
  for (int axis = 0; int from : *sources) {
    for (int side : {0, 1}) paddings.push_back(from < 0 ? 0 : source->paddings[2 * from + side]);
    shape[axis++] -= paddings.end()[-2] + paddings.back();
  }
  const bool is_reshape = node.kind() == Kind::Reshape;
  return Padded{is_reshape ? reshape(source->inner, indices(shape)) : transpose(source->inner, *sources),
                paddings};
}

// What batch_to_space does to one axis.
struct Block {
  int64_t size = 1;
  int64_t place = 0;   // Among the axes that are split, which orders their shares of the batch.
  int64_t before = 0;  // The crops.
  int64_t after = 0;

  bool is_trivial() const { return size == 1 && before == 0 && after == 0; }
};
using Blocks = std::vector<Block>;

std::optional<Blocks> blocks_of(const Values& operands) {
  const auto sizes = constant_integers(operands[1]), margins = constant_integers(operands[2]);
  if (!sizes || !margins) return {};
  Blocks blocks(operands[0].rank());
  for (int64_t i = 0, place = 0; i < sizes->size(); ++i) {
    blocks[i + 1] = {(*sizes)[i], (*sizes)[i] > 1 ? ++place : 0, (*margins)[2 * i], (*margins)[2 * i + 1]};
  }
  return blocks;
}

Shape unblocked_shape(Shape shape, const Blocks& blocks) {
  for (int axis = 1; axis < shape.size(); ++axis) {
    shape[0] /= blocks[axis].size;
    shape[axis] = shape[axis] * blocks[axis].size - blocks[axis].before - blocks[axis].after;
  }
  return shape;
}

Value unblock(Value x, const Blocks& blocks, int budget);

// The two undo each other, but for the difference of their margins.
Value unblock_source(const Node& node, const Blocks& blocks) {
  const std::optional<Blocks> split = blocks_of(node.inputs);
  if (!split) return {};
  const Value x = node.inputs[0];
  Shape starts, sizes = x.shape(), paddings;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Block &first = (*split)[axis], &second = blocks[axis];
    const int64_t before = first.before - second.before, after = first.after - second.after;
    starts.push_back(std::max<int64_t>(-before, 0));
    sizes[axis] -= starts.back() + std::max<int64_t>(-after, 0);
    paddings.insert(paddings.end(), {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
    if (first.size != second.size || first.place != second.place || sizes[axis] <= 0) return {};
  }
  return pad(slice(x, indices(starts), indices(sizes)), constant(Tensor::of({x.rank(), 2}, paddings)),
             scalar(x.dtype(), 0));
}

// A step of one within a block's share of the batch is a step of the block's size in the whole image.
Value unblock_conv(const Node& node, const Blocks& blocks, int budget) {
  const bool is_forward = node.kind() == Kind::Conv;
  const Value filter = node.inputs[1];
  if (!blocks.back().is_trivial() || !filter.type().is_static()) return {};
  Conv conv = is_forward ? node.op.get<Conv>() : node.op.get<ConvTranspose>().forward;
  Window& window = conv.window;
  window = with_explicit_padding(window, is_forward ? node.inputs[0].shape() : node.types[0].shape,
                                 filter.shape());

  Blocks inner = blocks;
  for (int axis = 0; axis < window.strides.size(); ++axis) {
    Block& block = inner[axis + 1];
    if (block.is_trivial()) continue;
    if (window.strides[axis] != 1 ||
        __builtin_mul_overflow(window.dilations[axis], block.size, &window.dilations[axis])) {
      return {};
    }
    // Cropping a convolution's result takes away padding, and then input. Cropping a gradient adds padding.
    const auto settle = [&](int64_t& padding, int64_t& crop) {
      const int64_t net = padding * block.size + (is_forward ? -crop : crop);
      padding = std::max<int64_t>(net, 0);
      crop = std::max<int64_t>(-net, 0);
    };
    settle(window.pad_before[axis], block.before);
    settle(window.pad_after[axis], block.after);
  }
  const Value x = unblock(node.inputs[0], inner, budget);
  if (!x) return {};
  const OriginScope scope(node.origin);
  if (is_forward) return apply(conv, {x, filter});
  return apply(ConvTranspose{conv}, {x, filter, indices(unblocked_shape(node.types[0].shape, blocks))});
}

Value unblock_pointwise(const Node& node, const Blocks& blocks, int budget) {
  // Whether the operand is the same all along the batch and the blocked axes.
  const auto is_uniform = [&](Value x) {
    for (int axis = 0, skipped = static_cast<int>(blocks.size()) - x.rank(); axis < x.rank(); ++axis) {
      if (x.shape()[axis] != 1 && (axis + skipped == 0 || !blocks[axis + skipped].is_trivial())) return false;
    }
    return true;
  };
  Values operands = node.inputs;
  const auto varying = std::ranges::find_if_not(operands, is_uniform);
  if (varying == operands.end() || varying->shape() != node.types[0].shape) return {};
  const Value blocked = *varying, whole = unblock(blocked, blocks, budget);
  for (Value& operand : operands) {
    if (!whole || (operand != blocked && !is_uniform(operand))) return {};
    if (operand == blocked) operand = whole;
  }
  return replay(node, operands)[0];
}

// batch_to_space(x), computed without blocks, or nothing if x does not come from a matching space_to_batch.
Value unblock(Value x, const Blocks& blocks, int budget) {
  const Node& node = *x.node;
  if (--budget < 0 || node.inputs.empty() || !x.type().is_static() || !node.inputs[0].type().is_static())
    return {};
  const Shape shape = unblocked_shape(x.shape(), blocks);
  if (std::ranges::min(shape) <= 0) return {};
  if (is_composite(node, CompositeFn::SpaceToBatch)) return unblock_source(node, blocks);
  if (node.kind() == Kind::Conv || node.kind() == Kind::ConvTranspose)
    return unblock_conv(node, blocks, budget);
  if (is_pointwise(node.kind())) return unblock_pointwise(node, blocks, budget);

  const auto sources = source_axes(node);
  if (!sources || sources->front() != 0) return {};
  Blocks inner(node.inputs[0].rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((*sources)[axis] < 0 && !blocks[axis].is_trivial()) return {};
    if ((*sources)[axis] >= 0) inner[(*sources)[axis]] = blocks[axis];
  }
  const Value source = unblock(node.inputs[0], inner, budget);
  if (!source) return {};
  return node.kind() == Kind::Reshape ? reshape(source, indices(shape)) : transpose(source, *sources);
}

}  // namespace

Window with_explicit_padding(const Window& window, const Shape& input, const Shape& filter) {
  if (!window.same) return window;
  Window result{window.strides, window.dilations};
  for (int axis = 0; axis < window.strides.size(); ++axis) {
    const auto [output, before] = window.extent(axis, input[axis + 1], filter[axis]);
    const int64_t reach =
        (output - 1) * window.strides[axis] + (filter[axis] - 1) * window.dilations[axis] + 1;
    result.pad_before.push_back(before);
    result.pad_after.push_back(std::max<int64_t>(reach - input[axis + 1] - before, 0));
  }
  return result;
}

// Not for Pool, which leaves its own padding out of a mean or a maximum.
Value fold_padding(const Node& old, const Values& inputs) {
  if (old.kind() != Kind::Conv) return {};
  Conv conv = old.op.get<Conv>();
  const Value x = inputs[0], filter = inputs[1];
  if (conv.window.same && !(x.type().is_static() && filter.type().is_static())) return {};
  constexpr int kLayoutChanges = 2;  // A channels-first 1-D convolution has both a transpose and a reshape.
  const std::optional<Padded> padded = as_padded(x, kLayoutChanges);
  if (!padded) return {};
  const Shape& paddings = padded->paddings;
  if (paddings[0] + paddings[1] + paddings.end()[-2] + paddings.back() != 0) return {};

  conv.window = with_explicit_padding(conv.window, x.shape(), filter.shape());
  for (int axis = 0; axis < conv.window.strides.size(); ++axis) {
    conv.window.pad_before[axis] += paddings[2 * axis + 2];
    conv.window.pad_after[axis] += paddings[2 * axis + 3];
  }
  return apply(conv, {padded->inner, filter});
}

Value recover_dilation(const Node& old, const Values& inputs) {
  const auto blocks = is_composite(old, CompositeFn::BatchToSpace) ? blocks_of(inputs) : std::nullopt;
  return blocks ? unblock(inputs[0], *blocks, kMaxPath) : Value();
}

}  // namespace thaw::passes
