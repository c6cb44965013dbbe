#include "frontends/tflite/products.h"

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tflite/integers.h"

namespace thaw::tflite {
namespace {

using namespace ir;

struct QuantizedItems {
  Value integers, scales, zero_points;
};

QuantizedItems quantize_symmetrically(Value x, const std::vector<int>& axes) {
  const Value largest = reduce(ReduceFn::Max, abs(x), axes, true), range = where(largest > 0, largest, 127);
  return {clamp(round_away(x * (127 / range)), {-127, 127}), range / 127, scalar(DType::I32, 0)};
}

QuantizedItems quantize_asymmetrically(Value x, const std::vector<int>& axes) {
  const Value low = cast(minimum(reduce(ReduceFn::Min, x, axes, true), 0.0), DType::F64),
              high = cast(maximum(reduce(ReduceFn::Max, x, axes, true), 0.0), DType::F64);
  const Value step = where(high > low, (high - low) / 255, 1);
  // The two differ only by rounding, which decides when the range is even about zero.
  const Value zero = select(128 - low / step < 127 + high / step, -128 - low / step, 127 - high / step);
  const Value zero_points = clamp(round_away(zero), range_of(DType::I8)), scales = cast(step, DType::F32);
  const Value integers = round_away(cast(zero_points, DType::F32) + x * (1 / scales));
  return {clamp(integers, range_of(DType::I8)), scales, zero_points};
}

}  // namespace

Weights weights_of(const OpNode& node, int input, const std::vector<int>& order, int channel_axis) {
  const Value values =
      transpose(tf::with_rank(node[input], static_cast<int>(order.size()), "the weights"), order);
  if (is_float(values.dtype())) return {values};
  const auto& [scales, zero_points, axis] = node.info(input).quantization;
  if (scales.empty()) return {values};
  if (scales.size() > 1 &&
      (axis != channel_axis || std::ranges::count(zero_points, 0) != std::ssize(zero_points)))
    unsupported("weights with several scales must have one for each output channel, and no zero point");
  return {values, scales, zero_points[0]};
}

Value real_product(const Product& product, Value x, const Weights& weights, DynamicRange how) {
  if (weights.scales.empty()) {
    Values operands = {x,
                       is_float(weights.values.dtype()) ? cast(weights.values, x.dtype()) : weights.values};
    operands.insert(operands.end(), product.other_operands.begin(), product.other_operands.end());
    return ir::apply(product.op, operands);
  }
  if (x.dtype() != DType::F32 || size_of(weights.values.dtype()) != 1)
    unsupported("{} times {} is not supported", name_of(x.dtype()), name_of(weights.values.dtype()));
  const std::vector<int> axes = tf::axis_range(x.rank() - how.item_axes, x.rank());
  const auto [integers, scales, zero_points] =
      how.is_asymmetric ? quantize_asymmetrically(x, axes) : quantize_symmetrically(x, axes);
  // The first converters stored these signed weights as uint8.
  const Value sums = integer_product(product, cast(integers, DType::I8), zero_points,
                                     bitcast(weights.values, DType::I8), scalar(DType::I8, 0));
  return cast(sums, DType::F32) * (scales * constant(Tensor::vector(weights.scales)));
}

}  // namespace thaw::tflite
