#include "frontends/tflite/integers.h"

#include <cmath>

#include "base/convert.h"
#include "ir/item_map.h"

namespace thaw::tflite {
namespace {

using namespace ir;

constexpr int64_t kTanh = 4;

// The bounds of the activations that only clamp, by their codes.
std::pair<float, float> activation_bounds(const OpNode& node) {
  static constexpr std::pair<float, float> kBounds[] = {
      {-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
  const int64_t code = node.integer("activation");
  if (code >= std::ssize(kBounds)) unsupported("the fused activation {} is not supported", code);
  return kBounds[code];
}

}  // namespace

Value with_quantization(Value (*change)(Value, Value, Value), Value x, const TensorInfo& tensor) {
  const auto& [scales, zero_points, axis] = tensor.quantization;
  Shape shape;
  if (scales.size() > 1) {
    shape.assign(x.rank(), 1);
    shape[normalize_axis(axis, x.rank())] = std::ssize(scales);
  }
  return change(x, constant(Tensor::of(shape, scales)),
                constant(convert(Tensor::of(shape, zero_points), *tensor.dtype)));
}

Value real_input(const OpNode& node, int input) {
  const Value x = node[input];
  if (!is_integer(x.dtype()) || node.info(input).quantization.scales.empty()) return x;
  return with_quantization(x.constant() ? real_values : dequantize, x, node.info(input));
}

Value centred(const OpNode& node, int input) { return cast(node[input], DType::I64) - node.grid(input).zero; }

Value times(Value x, FixedFactor factor) { return multiply_rounding_twice(x, {&factor, 1}); }

Value rounded_shift(Value x, int shift) {
  const auto shifted = [](Value y, int count) { return binary(BinaryFn::ShiftRight, y, index(count)); };
  return shift == 0 ? x : shifted(x + shifted(x, 63) + std::exp2(shift - 1), shift);
}

Requantization onto_result_grid(const OpNode& node, std::vector<double> factors, Rounding rounding) {
  const Grid out = node.result_grid();
  return {std::move(factors), rounding, out.dtype, out.zero, activation_range(node)};
}

Value activate(const OpNode& node, Value x) {
  if (node.integer("activation") == kTanh) return tanh(x);
  const auto [low, high] = activation_bounds(node);
  if (low > -INFINITY) x = maximum(x, low);
  return high < INFINITY ? minimum(x, high) : x;
}

IntegerRange activation_range(const OpNode& node) {
  const auto [low, high] = activation_bounds(node);
  return {node.result_grid().nearest(low), node.result_grid().nearest(high)};
}

Value tabulated(DType domain, DType dtype, FunctionRef<int64_t(int32_t)> function) {
  if (size_of(domain) > 2) fail("{} is not a quantised type", name_of(domain));
  const IntegerRange arguments = range_of(domain), range = range_of(dtype);
  std::vector<int64_t> table;
  for (int64_t i = arguments.low; i <= arguments.high; ++i)
    table.push_back(std::clamp(function(static_cast<int32_t>(i)), range.low, range.high));
  return constant(convert(Tensor::vector(table), dtype));
}

Value look_up(Value x, DType dtype, FunctionRef<int64_t(int32_t)> function) {
  return ir::look_up(x, tabulated(x.dtype(), dtype, function));
}

Value map_rows(const char* name, Value x, DType dtype, RowFunction in_place) {
  if (x.dim(-1) == kUnknown) needs_static("the length of a row must be known before the run");
  const auto run = [range = range_of(dtype), dtype,
                    in_place = std::move(in_place)](std::span<const Tensor> in) {
    Tensor rows = convert(in[0], DType::I32).clone();
    const std::span<int32_t> all = rows.values<int32_t>();
    for (size_t start = 0; start < all.size(); start += rows.dim(-1))
      in_place(all.subspan(start, rows.dim(-1)));
    for (int32_t& element : all)
      element = static_cast<int32_t>(std::clamp<int64_t>(element, range.low, range.high));
    return std::vector{convert(rows, dtype)};
  };
  return apply(Host{name, ItemMap{x.rank() - 1, {dtype, {x.dim(-1)}}}, run}, {x});
}

void expect_bytes(const OpNode& node) {
  if (size_of(node.grid(0).dtype) != 1) unsupported("{} is not supported with 16-bit activations", node.op());
}

}  // namespace thaw::tflite
