// Pools and resizing.

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tflite/integers.h"
#include "frontends/tflite/ops/window.h"

namespace thaw::tflite {
namespace {

using namespace ir;

Pool pool_of(const OpNode& node, ReduceFn fn) {
  const Shape size = {node.integer("height"), node.integer("width")};
  if (std::ranges::min(size) < 1) fail("a pool cannot have the size {}", to_string(size));
  return {fn, size, window_of(node, "hw")};
}

Value pool(const OpNode& node, ReduceFn fn, Value x) {
  return apply(pool_of(node, fn), {tf::with_rank(x, 4, "the input")});
}

Values lower_max_pool(const OpNode& node) { return {activate(node, pool(node, ReduceFn::Max, node[0]))}; }
Values lower_average_pool(const OpNode& node) {
  return {activate(node, pool(node, ReduceFn::Mean, node[0]))};
}
Values lower_l2_pool(const OpNode& node) {
  return {activate(node, sqrt(pool(node, ReduceFn::Mean, node[0] * node[0])))};
}

template <ReduceFn Fn>
Values lower_quantized_pool(const OpNode& node) {
  return {quantized_pool(pool_of(node, Fn), tf::with_rank(node[0], 4, "the input"), activation_range(node))};
}

// Along one axis of the result: the two pixels that each lies between, and the weight of the second.
struct Neighbours {
  Value low, high, weight;
};

// Positions are counted in steps of 1 / unit. That is 1 for float32, and a power of two for integers.
Neighbours neighbours_along(const OpNode& node, int axis, DType dtype, double unit) {
  const Value count = cast(take(node[1], 0, axis - 1), dtype), size = cast(size_of(node[0], axis), dtype);
  const Value ends = cast(scalar(DType::Bool, node.flag("align_corners")) & (count > 1), dtype);
  const bool is_fixed = is_integer(dtype);
  const Value steps = maximum(count - ends, 1), span = (size - ends) * unit;
  const Value step = (is_fixed ? span + steps / 2 : span) / steps;
  const Value numbers = cast(iota(cast(count, DType::I64)), dtype);
  Value position = numbers * step;
  if (node.flag("half_pixel_centers"))
    position = is_fixed ? position + step / 2 - unit / 2 : (numbers + 0.5) * step - 0.5;
  const Value low = maximum(is_fixed ? position / unit : floor(position), 0.0);
  const Value high = is_fixed ? (position + (unit - 1)) / unit : -floor(-position);
  const auto pixel = [&](Value place) { return cast(minimum(place, size - 1), DType::I64); };
  return {pixel(low), pixel(high), tf::align_left(position - low * unit, 4 - axis)};
}

// The result is `unit` squared times too large.
Value interpolate(const OpNode& node, DType dtype, double unit) {
  const Value x = cast(tf::with_rank(node[0], 4, "the input"), dtype);
  const Neighbours rows = neighbours_along(node, 1, dtype, unit),
                   columns = neighbours_along(node, 2, dtype, unit);
  const Value top = gather(x, rows.low, 1), bottom = gather(x, rows.high, 1);
  const Value down = rows.weight, up = unit - down, right = columns.weight, left = unit - right;
  return gather(top, columns.low, 2) * up * left + gather(bottom, columns.low, 2) * down * left +
         gather(top, columns.high, 2) * up * right + gather(bottom, columns.high, 2) * down * right;
}

Values lower_quantized_bilinear(const OpNode& node) {
  const DType dtype = node[0].dtype();
  if (dtype == DType::U8) return {cast(cast(interpolate(node, DType::F32, 1) + 0.5, DType::I32), dtype)};
  return {cast(rounded_shift(interpolate(node, DType::I64, 1 << 10), 20), dtype)};
}

Values lower_bilinear(const OpNode& node) {
  return is_integer(node[0].dtype()) ? lower_quantized_bilinear(node)
                                     : node.tensorflow("ResizeBilinear", node.inputs());
}

constexpr OpEntry kImageOps[] = {
    {"MAX_POOL_2D", lower_max_pool, lower_quantized_pool<ReduceFn::Max>},
    {"AVERAGE_POOL_2D", lower_average_pool, lower_quantized_pool<ReduceFn::Mean>},
    {"L2_POOL_2D", lower_l2_pool},
    {"RESIZE_BILINEAR", lower_bilinear, lower_quantized_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", as_stored},
    {"LOCAL_RESPONSE_NORMALIZATION", "LRN"},
};

}  // namespace

OpTable image_ops() { return kImageOps; }

}  // namespace thaw::tflite
