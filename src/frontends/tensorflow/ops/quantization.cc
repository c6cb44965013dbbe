// Conversions between floats and codes, and the ops that imitate them in floats.

#include "frontends/tensorflow/ops/quantization.h"

#include <cfloat>
#include <cmath>

namespace thaw::tf {

using namespace ir;

namespace {

enum class Mode { MinCombined, MinFirst, Scaled };

Mode mode_of(const OpNode& node) {
  return static_cast<Mode>(choice(node, "mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"}));
}

// Inputs 1 and 2: one range for all of x or, given an axis, one for each position along it.
Range range_along(const OpNode& node, std::optional<int> axis) {
  if (!axis) return range_of(node, 1);
  const auto aligned = [&](Value bound) {
    require_same_size(with_rank(bound, 1, "a range for each channel"), 0, node[0], *axis,
                      "the numbers of ranges and channels");
    return align_left(bound, node[0].rank() - *axis);
  };
  return {aligned(node[1]), aligned(node[2])};
}

// Here -1 means none, not the last.
std::optional<int> axis_of(const OpNode& node) {
  const int64_t axis = node.integer("axis", -1);
  return axis == -1 ? std::nullopt : std::optional(normalize_axis(axis, node[0].rank()));
}

Value to_codes(Value whole, const Codes& codes) {
  constexpr double kLargestBelowInt32Max = 2147483520;  // Among floats.
  return cast(clamp(whole, codes.lowest, std::min(codes.highest, kLargestBelowInt32Max)), codes.dtype);
}

double lowest_used(const OpNode& node, const Codes& codes) {
  return codes.lowest + (node.flag("narrow_range", false) ? 1 : 0);
}

Value dequantize(const OpNode& node, Value x, const Range& range) {
  const Codes codes(x.dtype());
  if (mode_of(node) == Mode::MinFirst) return dequantize_min_first(x, range);
  if (mode_of(node) == Mode::MinCombined)
    return (narrow(x) - codes.lowest) * ((range.max - range.min) / codes.steps()) + range.min;
  const Value step = range.max / codes.highest;
  return narrow(x) * (codes.lowest == 0 ? step : maximum(range.min / lowest_used(node, codes), step));
}

Values lower_dequantize(const OpNode& node) {
  return {cast(dequantize(node, node[0], range_along(node, axis_of(node))), node.dtype("dtype", DType::F32))};
}

// The largest factor that keeps `bound` within `code`, which is any if their signs differ.
Value scale_limit(Value code, Value bound) {
  const double any = bound.dtype() == DType::F64 ? DBL_MAX : FLT_MAX;
  return where(code * bound > 0.0, code / bound, any);
}

// Narrows the range to what the codes can stand for.
Value quantize_scaled(const OpNode& node, Range& range, const Codes& codes) {
  const Value lowest = scalar(DType::F32, lowest_used(node, codes));
  const Value highest = scalar(DType::F32, codes.highest);
  const Value scale = minimum(scale_limit(lowest, range.min), scale_limit(highest, range.max));
  range = {lowest / scale, highest / scale};
  const Value scaled = clamp(node[0] * scale, lowest, highest);
  const bool to_even = choice(node, "round_mode", {"HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"}) == 1;
  return to_codes(to_even ? unary(UnaryFn::Round, scaled) : round_half_away(scaled), codes);
}

Value quantize_min_combined(Value x, const Range& range, const Codes& codes) {
  const Value steps =
      (clamp(x, range.min, range.max) - range.min) * narrow(codes.steps() / wide(range.max - range.min));
  return to_codes(codes.lowest == 0 ? floor(steps + 0.5) : round_half_away(steps + codes.lowest), codes);
}

Values lower_quantize(const OpNode& node) {
  const std::optional<int> axis = axis_of(node);
  const Range given = range_along(node, axis);
  check(~(given.max < given.min), "the range's maximum is below its minimum", {node[1], node[2]});
  // The range always holds zero, and is never too narrow to tell codes apart.
  const Value least_width =
      maximum(maximum(abs(given.min), abs(given.max)), 1) * node.real("ensure_minimum_range", 0.01f);
  Range range = {minimum(given.min, 0.0), {}};
  range.max = maximum(maximum(given.max, range.min + least_width), 0.0);
  const Codes codes(node.dtype("T"));
  const Value quantized = mode_of(node) == Mode::Scaled     ? quantize_scaled(node, range, codes)
                          : mode_of(node) == Mode::MinFirst ? quantize_min_first(node[0], range, codes.dtype)
                                                            : quantize_min_combined(node[0], range, codes);
  return axis ? Values{quantized, flatten(range.min), flatten(range.max)}
              : Values{quantized, range.min, range.max};
}

Range range_to_fake(const OpNode& node) {
  if (node.op().ends_with("PerChannel")) return range_along(node, normalize_axis(-1, node[0].rank()));
  if (node.op().ends_with("Vars")) return range_of(node, 1);
  const float min = node.real("min", -6);
  const float max = node.real("max", 6);
  if (!(min < max)) fail("the range [{}, {}] is empty", min, max);
  return {scalar(DType::F32, min), scalar(DType::F32, max)};
}

struct Grid {
  Range range;
  Value step;
  Value scale;  // Statements in a unit.
  Value is_empty;
};

// The range is nudged so that zero falls on a code.
Grid nudged_grid(const OpNode& node) {
  const Range range = range_to_fake(node);
  const int64_t bits = node.integer("num_bits", 8);
  if (bits < 2 || bits > 16) fail("num_bits must lie between 2 and 16, but is {}", bits);
  const double lowest = node.flag("narrow_range", false) ? 1 : 0;
  const double highest = std::exp2(bits) - 1;
  // Training starts from an empty range, which gives zeros.
  const Value is_empty = equal(range.min, 0.0) & equal(range.max, 0.0);
  const Value width = where(is_empty, 1, range.max - range.min);
  const Value step = where(is_empty, 0.0, width / (highest - lowest));
  const Value scale = (highest - lowest) / width;
  const Value zero = round_half_away(clamp(lowest - where(is_empty, 0.0, range.min / step), lowest, highest));
  return {{(lowest - zero) * step, (highest - zero) * step}, step, scale, is_empty};
}

Values lower_fake_quant(const OpNode& node) {
  const Grid grid = nudged_grid(node);
  const Value low = grid.range.min, shifted = clamp(node[0], low, grid.range.max) - low;
  return {floor(shifted * grid.scale - floor(-low * grid.scale + 0.5) + 0.5) * grid.step};
}

Range range_to_imitate(const OpNode& node, Value x, bool is_given) {
  const std::optional<int> axis = axis_of(node);
  if (!is_given) {
    std::vector<int> others = axis_range(0, x.rank());
    if (axis) others.erase(others.begin() + *axis);
    return {reduce(ReduceFn::Min, x, others, true), reduce(ReduceFn::Max, x, others, true)};
  }
  const Range range = node.input_count() > 1 ? range_along(node, axis)
                                             : Range{scalar(DType::F32, node.real("input_min", 0)),
                                                     scalar(DType::F32, node.real("input_max", 0))};
  check(range.min <= range.max, "the range's maximum is below its minimum", {range.min, range.max});
  return {cast(range.min, x.dtype()), cast(range.max, x.dtype())};
}

// Symmetric about zero: the side of the range that needs the coarser step decides.
Values lower_quantize_and_dequantize(const OpNode& node) {
  const Value x = widen(node[0]);
  const bool is_v3 = node.op().ends_with("V3");
  const bool is_signed = node.flag("signed_input", true);
  const Value bits = is_v3 ? as_index(node[3]) : index(node.integer("num_bits", 8));
  check((bits > 0.0) & (bits < (is_signed ? 62 : 63)), "num_bits is out of range", {bits});
  const Value count = binary(BinaryFn::ShiftLeft, index(1), is_signed ? bits - 1 : bits);
  const Value highest = cast(count - 1, x.dtype());
  const Value lowest =
      cast(is_signed ? (node.flag("narrow_range", false) ? 1 : 0.0) - count : index(0), x.dtype());

  const bool is_given = node.flag("range_given", is_v3);
  const Range range = range_to_imitate(node, x, is_given);
  const Value low_scale = scale_limit(lowest, range.min);
  const Value high_scale = scale_limit(highest, range.max);
  const Value low_decides = low_scale < high_scale;
  const Value step = where(low_decides, range.min / lowest, range.max / highest);
  const Value clamped = is_given ? clamp(x, where(low_decides, range.min, lowest * step),
                                         where(low_decides, highest * step, range.max))
                                 : x;
  const Value scaled = clamped * where(low_decides, low_scale, high_scale);
  const bool half_up = choice(node, "round_mode", {"HALF_TO_EVEN", "HALF_UP"}) == 1;
  return {cast((half_up ? floor(scaled + 0.5) : unary(UnaryFn::Round, scaled)) * step, node[0].dtype())};
}

constexpr OpEntry kOps[] = {
    {"Dequantize", lower_dequantize},
    {"QuantizeV2", lower_quantize, "output output_min output_max"},
    {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", lower_fake_quant},
    {"QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
     lower_quantize_and_dequantize},
};

}  // namespace

Range range_of(const OpNode& node, int first) {
  return {reshape(node[first], indices({})), reshape(node[first + 1], indices({}))};
}

Range passed_range(const OpNode& node) {
  if (!node.op().starts_with("FakeQuant")) return range_along(node, axis_of(node));
  const Grid grid = nudged_grid(node);
  return {where(grid.is_empty, -INFINITY, grid.range.min), where(grid.is_empty, INFINITY, grid.range.max)};
}

Codes::Codes(DType dtype) : dtype(dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 4) fail("{} is not a quantised type", name_of(dtype));
  const double count = std::exp2(8 * size_of(dtype));
  lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  highest = lowest + count - 1;
}

// Adding a half and truncating would go wrong just below a half, and beyond 2^23.
Value round_half_away(Value x) {
  const Value whole = floor(abs(x));
  const Value magnitude = where(abs(x) - whole >= 0.5, whole + 1, whole);
  return where(x < 0.0, -magnitude, magnitude);
}

Value clamp(Value x, Operand low, Operand high) { return maximum(minimum(x, high), low); }

Value dequantize_min_first(Value codes, const Range& range) {
  const Codes all(codes.dtype());
  const Value step = narrow(wide(range.max - range.min) / all.steps());
  const Value start = where(equal(range.min, range.max), range.min, round_half_away(range.min / step) * step);
  return (start - all.lowest * step) + narrow(codes) * step;
}

Value quantize_min_first(Value x, const Range& range, DType dtype) {
  const Codes codes(dtype);
  const Value scale =
      where(equal(range.min, range.max), 0.0, narrow(codes.steps() / wide(range.max - range.min)));
  return to_codes(round_half_away(x * scale) - (round_half_away(range.min * scale) - codes.lowest), codes);
}

OpTable quantization_ops() { return kOps; }

}  // namespace thaw::tf
