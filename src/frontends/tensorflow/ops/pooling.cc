// Pools and their gradients.

#include "frontends/tensorflow/ops/window.h"

namespace thaw::tf {
namespace {

using namespace ir;

int spatial_rank(const OpNode& node) { return node.op().find("3D") == std::string::npos ? 2 : 3; }

Value image(const OpNode& node, int position) {
  return Layout(node).to_core(with_rank(node[position], spatial_rank(node) + 2, "the input"));
}

// The V2 ops take the two lists as their last inputs.
Shape window_list(const OpNode& node, std::string_view key) {
  const int position = node.input_count() - (key == "ksize" ? 2 : 1);
  return Layout(node).to_core(node.op().ends_with("V2") ? node.constant_integers(position)
                                                        : node.list(key).integers);
}

Pool pool_of(const OpNode& node) {
  const auto spatial = [&](std::string_view key) {
    return spatial_entries(window_list(node, key), spatial_rank(node), key);
  };
  return {node.op().starts_with("Max") ? ReduceFn::Max : ReduceFn::Mean, spatial("ksize"),
          window_of(node, spatial("strides"))};
}

Value pool_channels(const OpNode& node, Value x, const Shape& size) {
  if (size != Shape{1, 1, 1, size[3]}) fail("a pool may span channels or pixels, but not both");
  if (window_list(node, "strides") != size) fail("a pool across channels needs strides equal to its ksize");
  const Value width = index(size[3]);
  check(equal(floor_mod(size_of(x, 3), width), 0), "the pool's depth must divide the number of channels");
  return reduce(ReduceFn::Max, reshape(x, make_shape({shape_of(x, 0, 3), size_of(x, 3) / width, width})),
                {4});
}

Values lower_pool(const OpNode& node) {
  const Value x = image(node, 0);
  const Shape size = window_list(node, "ksize");
  const bool across_channels =
      node.op().starts_with("Max") && x.rank() == 4 && size.size() == 4 && size[3] > 1;
  return {Layout(node).from_core(across_channels ? pool_channels(node, x, size) : apply(pool_of(node), {x}))};
}

Values lower_max_pool_grad(const OpNode& node) {
  return {Layout(node).from_core(apply(PoolGrad{pool_of(node)}, {image(node, 0), image(node, 2)}))};
}

// Unlike its 2-D sibling, this op gives a window's gradient to every cell that is close to the largest.
Values lower_max_pool_3d_grad(const OpNode& node) {
  const Pool pool = pool_of(node);
  const Value x = image(node, 0);
  const Value gap = abs(extract_windows(x, pool.size, pool.window) - expand_dims(image(node, 1), -2));
  const Value places =
      extract_windows(reshape(iota(size_of(x)), shape_of(x)), pool.size, pool.window, index(-1));
  const Value shares = where(gap < 1e-5, expand_dims(image(node, 2), -2), 0);
  const Value dx = scatter(flatten(zeros_like(x)), expand_dims(places, -1), shares, {BinaryFn::Add, true});
  return {Layout(node).from_core(reshape(dx, shape_of(x)))};
}

Values lower_avg_pool_grad(const OpNode& node) {
  const Layout layout(node);
  const Value dy = image(node, 1);
  const Value x = zeros(dy.dtype(), make_shape(layout.to_core(elements_of(node[0]))));
  return {layout.from_core(apply(PoolGrad{pool_of(node)}, {x, dy}))};
}

// For each window, the element of `payload` at the place where x is first largest. Padding repeats the
// nearest cell, which is in the same window, so it changes neither the largest value nor its first place.
Value take_at_maxima(const Pool& pool, Value x, Value payload) {
  const auto cells = [&](Value v) { return move_axis(extract_windows(v, pool.size, pool.window), -2, -1); };
  const Value winners = apply(ArgReduce{true, x.rank()}, {cells(x)});
  return gather(cells(payload), winners, x.rank(), x.rank());
}

// What turns an argmax that counts within its image into one that counts within the batch.
Value image_offsets(const OpNode& node, Value x) {
  if (node.flag("include_batch_in_index", false)) return index(0);
  return align_left(iota(size_of(x, 0)) * count_of(x, 1, 4), 4);
}

Values lower_max_pool_with_argmax(const OpNode& node) {
  const Value x = image(node, 0);
  const Value places = take_at_maxima(pool_of(node), x, reshape(iota(size_of(x)), shape_of(x)));
  return {gather(flatten(x), places),
          cast(places - image_offsets(node, x), node.dtype("Targmax", DType::I64))};
}

Values lower_max_pool_grad_with_argmax(const OpNode& node) {
  const Value x = image(node, 0);
  require_same_shape(image(node, 1), node[2], "the gradient and argmax");
  const Value places = expand_dims(cast(node[2], DType::I64) + image_offsets(node, x), -1);
  return {reshape(scatter(flatten(zeros_like(x)), places, node[1], {BinaryFn::Add}), shape_of(x))};
}

Values lower_max_pool_grad_grad(const OpNode& node) {
  require_same_shape(node[0], node[2], "the input and the gradient");
  return {Layout(node).from_core(take_at_maxima(pool_of(node), image(node, 0), image(node, 2)))};
}

constexpr OpEntry kOps[] = {
    {"MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D", lower_pool},
    {"MaxPoolGrad MaxPoolGradV2", lower_max_pool_grad},
    {"MaxPool3DGrad", lower_max_pool_3d_grad},
    {"AvgPoolGrad AvgPool3DGrad", lower_avg_pool_grad},
    {"MaxPoolWithArgmax", lower_max_pool_with_argmax, "output argmax"},
    {"MaxPoolGradWithArgmax", lower_max_pool_grad_with_argmax},
    {"MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad", lower_max_pool_grad_grad},
};

}  // namespace

OpTable pooling_ops() { return kOps; }

}  // namespace thaw::tf
