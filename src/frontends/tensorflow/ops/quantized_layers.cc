// The layers of the eight-bit graphs that TensorFlow's graph transforms wrote. Each takes codes with their
// range, and gives codes, a minimum and a maximum.

#include "frontends/tensorflow/ops/layers.h"
#include "frontends/tensorflow/ops/quantization.h"
#include "frontends/tensorflow/ops/window.h"
#include "ir/quantization.h"

namespace thaw::tf {
namespace {

using namespace ir;

Value zero() { return scalar(DType::F32, 0); }
Values with_range(Value codes, const Range& range) { return {codes, range.min, range.max}; }
Range symmetric(Value bound) { return {-bound, bound}; }

// These are the MIN_FIRST mode again, as the kernels compute it for single values, in float64.

Value step_of(const Range& range, DType dtype) { return wide(range.max - range.min) / Codes(dtype).steps(); }

// As an int64, which lies beyond the codes if x lies beyond the range.
Value unclamped_code(Value x, const Range& range, DType dtype) {
  const Codes codes(dtype);
  const double count = codes.steps() + 1;
  const Value scale = count / (wide(range.max - range.min) * (count / codes.steps()));
  const Value steps = round_half_away(wide(x) * scale) - round_half_away(wide(range.min) * scale);
  return cast(where(equal(range.min, range.max), 0.0, steps), DType::I64) + codes.lowest;
}

Value saturate(Value code, DType dtype) {
  return cast(clamp(code, Codes(dtype).lowest, Codes(dtype).highest), dtype);
}

Value code_of(Value x, const Range& range, DType dtype) {
  return saturate(unclamped_code(x, range, dtype), dtype);
}

Value value_of(Value code, const Range& range) {
  const Value step = step_of(range, code.dtype());
  const Value start = round_half_away(range.min / narrow(step)) * narrow(step);
  const Value value = narrow(wide(start) + (wide(code) - Codes(code.dtype()).lowest) * step);
  return where(equal(range.min, range.max), range.min, value);
}

Value largest_magnitude(const Range& a, const Range& b) {
  return maximum(maximum(a.max, b.max), -minimum(a.min, b.min));
}

// Products

// Codes with the one for zero taken away.
struct Factor {
  Factor(Value codes, const Range& range)
      : codes(codes),
        zero_code(unclamped_code(zero(), range, codes.dtype())),
        step((range.max - range.min) / Codes(codes.dtype()).steps()) {}

  Value as(DType dtype) const { return cast(codes, dtype) - cast(zero_code, dtype); }
  Value is_within_a_byte() const {
    return size_of(codes.dtype()) == 1
               ? equal(cast(saturate(zero_code, codes.dtype()), DType::I64), zero_code)
               : scalar(DType::Bool, 0);
  }

  Value codes;
  Value zero_code;
  Value step;
};

// Inputs 0 and 1 are the factors, and their ranges follow. One step of the result is the product of theirs.
Values multiply(const OpNode& node, FunctionRef<Value(const Factor&, const Factor&)> product) {
  const Factor a(node[0], range_of(node, 2));
  const Factor b(node[1], range_of(node, 4));
  const Codes codes(DType::I32);
  return {product(a, b), a.step * b.step * codes.lowest, a.step * b.step * codes.highest};
}

// a[..., k] times b[k, n] as int32. Floats have the fast kernels, and hold the sum of 256 products of bytes
// exactly, so a longer sum is made of several.
Value matmul_of_bytes(Value a, Value b) {
  constexpr int64_t kExactTerms = 256;
  constexpr int64_t kMostTerms = 1 << 16;
  const int64_t depth = b.dim(0);
  if (depth <= 0 || depth > kMostTerms) return matmul(cast(a, DType::I32), cast(b, DType::I32));
  require_same_size(a, -1, b, 0, "the inner sizes");
  Value sum;
  for (int64_t first = 0; first < depth; first += kExactTerms) {
    const Value count = index(std::min(kExactTerms, depth - first));
    const Value part = matmul(slice_axis(a, -1, index(first), count), slice_axis(b, 0, index(first), count));
    sum = sum ? sum + cast(part, DType::I32) : cast(part, DType::I32);
  }
  return sum;
}

// For what is no layer of stored bytes. `arrange` turns the two factors into those of a matrix product.
Value multiply_matrices(const Factor& a, const Factor& b, FunctionRef<Values(Value, Value)> arrange) {
  const auto in_floats = [&]() -> Values {
    const Values matrices = arrange(a.as(DType::F32), b.as(DType::F32));
    return {matmul_of_bytes(matrices[0], matrices[1])};
  };
  const auto in_integers = [&]() -> Values {
    return {ir::apply(MatMul{}, arrange(a.as(DType::I32), b.as(DType::I32)))};
  };
  return if_else(a.is_within_a_byte() & b.is_within_a_byte(), in_floats, in_integers)[0];
}

Values lower_mul(const OpNode& node) {
  return multiply(node, [](const Factor& a, const Factor& b) { return a.as(DType::I32) * b.as(DType::I32); });
}

Values lower_matmul(const OpNode& node) {
  const auto upright = [&](Value x, std::string_view key) {
    with_rank(x, 2, "each operand");
    return node.flag(key, false) ? transpose(x, {1, 0}) : x;
  };
  const auto arrange = [&](Value a, Value b) {
    return Values{upright(a, "transpose_a"), upright(b, "transpose_b")};
  };
  return multiply(node, [&](const Factor& a, const Factor& b) {
    const Values codes = arrange(a.codes, b.codes);
    const Value sums = integer_layer({MatMul{}, {0}}, codes[0], a.zero_code, codes[1], b.zero_code);
    return sums ? sums : multiply_matrices(a, b, arrange);
  });
}

Values lower_conv(const OpNode& node) {
  const Window window = window_of(node, spatial_attribute(node, "strides", 2));
  for (const int64_t dilation : node.list("dilations").integers) {
    if (dilation != 1) fail("a quantised convolution cannot be dilated");
  }
  const Shape size = {with_rank(node[1], 4, "the filter").dim(0), node[1].dim(1)};
  if (!is_static(size)) needs_static("the height and width of a quantised filter must be known");
  require_same_size(with_rank(node[0], 4, "the input"), 3, node[1], 2,
                    "the input's and the filter's channels");
  // Not ir::Conv, whose algorithms need not be exact for a computed filter.
  const auto arrange = [&](Value x, Value filter) {
    return Values{merge_axes(extract_windows(x, size, window, scalar(x.dtype(), 0)), 3, 5),
                  merge_axes(filter, 0, 3)};
  };
  return multiply(node, [&](const Factor& x, const Factor& filter) {
    const Value sums =
        integer_layer({Conv{window}, {0, 1, 2}}, x.codes, x.zero_code, filter.codes, filter.zero_code);
    return sums ? sums : multiply_matrices(x, filter, arrange);
  });
}

// Sums. Their int32 range leaves room to add many more.

// Extrapolated from the first two codes.
Value widened_linearly(Value codes, const Range& from, const Range& to) {
  const auto image = [&](double code) {
    return unclamped_code(value_of(scalar(codes.dtype(), code), from), to, DType::I32);
  };
  return saturate(image(0) + cast(codes, DType::I64) * (image(1) - image(0)), DType::I32);
}

Values lower_add(const OpNode& node) {
  const Range ranges[] = {range_of(node, 2), range_of(node, 4)};
  const Range range = symmetric(largest_magnitude(ranges[0], ranges[1]) * (1 << 14));
  const Value is_single[] = {equal(size_of(node[0]), 1), equal(size_of(node[1]), 1)};
  // One single value is converted exactly.
  const Value is_exact[] = {is_single[0], is_single[1] & ~is_single[0]};
  const auto term = [&](int i) {
    const Value linear = widened_linearly(node[i], ranges[i], range);
    if (element_count(node[i].shape()) > 1) return linear;
    return where(is_exact[i], code_of(value_of(node[i], ranges[i]), range, DType::I32), linear);
  };
  return with_range(term(0) + term(1), range);
}

Values lower_bias_add(const OpNode& node) {
  const Range ranges[] = {range_of(node, 2), range_of(node, 4)};
  const Range range = symmetric(largest_magnitude(ranges[0], ranges[1]) * (1 << 17));
  const auto term = [&](int i) {
    return quantize_min_first(dequantize_min_first(node[i], ranges[i]), range, DType::I32);
  };
  return with_range(add_bias(term(0), term(1) + code_of(zero(), range, DType::I32)), range);
}

Values lower_batch_norm(const OpNode& node) {
  const auto operand = [&](int i) { return value_of(node[3 * i], range_of(node, 3 * i + 1)); };
  Value scale = 1 / sqrt(operand(2) + node.real("variance_epsilon"));
  if (node.flag("scale_after_normalization")) scale = scale * operand(4);
  const Value offset = -operand(1) * scale + operand(3);
  const Range range = symmetric(scalar(DType::F32, 1 << 20));
  const auto fixed = [&](Value x) { return code_of(x, range, DType::I32); };
  const Value x = with_rank(operand(0), 4, "the input");
  return with_range(add_bias(fixed(x) * fixed(scale) / fixed(scalar(DType::F32, 1)), fixed(offset)), range);
}

// Back to eight bits

Range used_range(Value codes, const Range& range) {
  return {minimum(value_of(reduce_all(ReduceFn::Min, codes), range), 0.0),
          value_of(reduce_all(ReduceFn::Max, codes), range)};
}

// From int32 to uint8, in fixed point with 16 bits of fraction.
Values requantize(Value codes, const Range& from, const Range& to) {
  if (codes.dtype() != DType::I32)
    fail("only 32-bit codes can be requantised, not {}", name_of(codes.dtype()));
  constexpr double kOne = 1 << 16;
  const Value width = wide(to.max - to.min);
  const auto whole = [&](Value x) { return cast(where(equal(width, 0.0), 0.0, x), DType::I64); };
  const Value scale = whole(255 * kOne * wide(from.max - from.min) / width);
  const Value centre = whole((from.min + from.max) / 2 * narrow(255 / width) * kOne);
  const Value start = whole(round_half_away(kOne * (wide(to.min) * 255) / width));
  const Value fixed =
      binary(BinaryFn::ShiftRight, cast(codes, DType::I64) * scale, index(32)) + (centre - start + kOne / 2);
  return with_range(saturate(binary(BinaryFn::ShiftRight, fixed, index(16)), DType::U8), to);
}

Values lower_requantization_range(const OpNode& node) {
  const Range used = used_range(node[0], range_of(node, 1));
  return {used.min, used.max};
}

Values lower_requantize(const OpNode& node) {
  const Range wanted = range_of(node, 3);
  check((wanted.min <= 0.0) & (wanted.min <= wanted.max), "the requested range must rise from zero or below",
        {wanted.min, wanted.max});
  return requantize(node[0], range_of(node, 1), wanted);
}

Values lower_shrink_range(const OpNode& node) {
  const Range range = range_of(node, 1);
  return requantize(node[0], range, used_range(node[0], range));
}

// Layers that keep the range

Values lower_relu(const OpNode& node) {
  const bool has_own_limit = node.op() == "QuantizedReluX";
  const Range range = range_of(node, has_own_limit ? 2 : 1);
  const auto code = [&](Value x) { return code_of(x, range, node[0].dtype()); };
  const Value rectified = maximum(node[0], code(zero()));
  if (node.op() == "QuantizedRelu") return with_range(rectified, range);
  return with_range(minimum(rectified, code(has_own_limit ? node[1] : scalar(DType::F32, 6))), range);
}

// In float32, which holds the sums of eight-bit codes exactly, and has the fast kernels.
Values lower_pool(const OpNode& node) {
  const Value x = narrow(with_rank(node[0], 4, "the input"));
  const auto pool = [&](ReduceFn fn, Value input) {
    return apply(
        Pool{fn, spatial_attribute(node, "ksize", 2), window_of(node, spatial_attribute(node, "strides", 2))},
        {input});
  };
  if (node.op() == "QuantizedMaxPool")
    return with_range(cast(pool(ReduceFn::Max, x), node[0].dtype()), range_of(node, 1));
  const Value cells = broadcast(scalar(DType::F32, 1), make_shape({index(1), shape_of(x, 1, 3), index(1)}));
  const Value mean = cast(pool(ReduceFn::Sum, x), DType::I32) / cast(pool(ReduceFn::Sum, cells), DType::I32);
  return with_range(cast(mean, node[0].dtype()), range_of(node, 1));
}

Values lower_reshape(const OpNode& node) { return with_range(reshape(node[0], node[1]), range_of(node, 2)); }

// The two pixels on either side of each output position along an axis, and the place between them.
struct Neighbours {
  Neighbours(const OpNode& node, int axis) {
    const Value in = size_of(node[0], axis);
    const Value out = as_index(take(node[1], 0, axis - 1));
    const Value corner = node.flag("align_corners", false) ? cast(out > 1, DType::I64) : index(0);
    const double shift = node.flag("half_pixel_centers", false) ? 0.5 : 0;
    const Value at = (narrow(iota(out)) + shift) * (narrow(in - corner) / narrow(out - corner)) - shift;
    high = minimum(cast(unary(UnaryFn::Ceil, at), DType::I64), in - 1);
    low = minimum(maximum(cast(floor(at), DType::I64), 0.0), high);
    fraction = align_left(at - floor(at), 4 - axis);
  }

  Value low;
  Value high;
  Value fraction;
};

Values lower_resize(const OpNode& node) {
  const Value images = with_rank(node[0], 4, "the images");
  const Neighbours y(node, 1);
  const Neighbours x(node, 2);
  const DType work = is_float(images.dtype()) ? images.dtype() : DType::I64;
  const double one = is_float(work) ? 1 : images.dtype() == DType::I32 ? 1 << 30 : 1 << 7;
  const auto row = [&](Value rows) {
    const auto pixels = [&](Value columns) {
      return cast(gather(gather(images, rows, 1), columns, 2), work);
    };
    return pixels(x.low) * one + (pixels(x.high) - pixels(x.low)) * cast(x.fraction * one, work);
  };
  const Value top = row(y.low);
  const Value scaled = top + (row(y.high) - top) / one * cast(y.fraction * one, work);
  return with_range(is_float(work) ? scaled : cast((scaled + one / 2) / one, images.dtype()),
                    range_of(node, 2));
}

// Layers that choose a new range

Values lower_concat(const OpNode& node) {
  const auto count = static_cast<int>(output_count(node, "N", 1));
  const auto range_at = [&](int i) {
    return Range{reshape(node[1 + count + i], indices({})), reshape(node[1 + 2 * count + i], indices({}))};
  };
  Range range = {zero(), range_at(0).max};
  for (int i = 0; i < count; ++i)
    range = {minimum(range.min, range_at(i).min), maximum(range.max, range_at(i).max)};
  const DType dtype = node[1].dtype();
  if (is_signed_integer(dtype)) range = symmetric(maximum(abs(range.min), abs(range.max)));
  Values parts;
  for (int i = 0; i < count; ++i) {
    const Range own = range_at(i);
    const Value converted = quantize_min_first(dequantize_min_first(node[1 + i], own), range, dtype);
    parts.push_back(where(equal(own.min, range.min) & equal(own.max, range.max), node[1 + i], converted));
  }
  return with_range(concat(parts, axis_input(node, 0, node[1].rank())), range);
}

Values lower_instance_norm(const OpNode& node) {
  const Range given = range_of(node, 1);
  check(given.min < given.max, "the input's range is empty", {given.min, given.max});
  const Value codes = narrow(with_rank(node[0], 4, "the input"));
  const Value step = (given.max - given.min) / 255;
  const Value deviation = codes - reduce(ReduceFn::Mean, codes, {1, 2}, true);
  const Value variance = reduce(ReduceFn::Mean, deviation * deviation, {1, 2}, true);
  const Value normalized =
      step * deviation * rsqrt(step * step * variance + node.real("variance_epsilon", 1e-5f));
  Range range = {reduce_all(ReduceFn::Min, normalized), reduce_all(ReduceFn::Max, normalized)};
  if (node.flag("output_range_given", false)) {
    range = {scalar(DType::F32, node.real("given_y_min", 0)),
             scalar(DType::F32, node.real("given_y_max", 0))};
  }
  range.max = maximum(range.max, range.min + node.real("min_separation", 1e-3f));
  return with_range(quantize_min_first(normalized, range, node[0].dtype()), range);
}

constexpr std::string_view kOutputs = "output output_min output_max";

constexpr OpEntry kOps[] = {
    {"QuantizedMul", lower_mul, "z min_z max_z"},
    {"QuantizedMatMul", lower_matmul, "out min_out max_out"},
    {"QuantizedConv2D", lower_conv, "output min_output max_output"},
    {"QuantizedAdd", lower_add, "z min_z max_z"},
    {"QuantizedBiasAdd", lower_bias_add, "output min_out max_out"},
    {"QuantizedBatchNormWithGlobalNormalization", lower_batch_norm, "result result_min result_max"},
    {"RequantizationRange", lower_requantization_range, "output_min output_max"},
    {"Requantize", lower_requantize, kOutputs},
    {"QuantizeDownAndShrinkRange", lower_shrink_range, kOutputs},
    {"QuantizedRelu QuantizedRelu6 QuantizedReluX", lower_relu,
     "activations min_activations max_activations"},
    {"QuantizedMaxPool QuantizedAvgPool", lower_pool, "output min_output max_output"},
    {"QuantizedReshape", lower_reshape, kOutputs},
    {"QuantizedResizeBilinear", lower_resize, "resized_images out_min out_max"},
    {"QuantizedConcat", lower_concat, kOutputs},
    {"QuantizedInstanceNorm", lower_instance_norm, "y y_min y_max"},
};

}  // namespace

OpTable quantized_layer_ops() { return kOps; }

}  // namespace thaw::tf
