// Convolution, pooling and resizing, where ONNX's operators or their kernels fall short.

#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "export/rewrite/rewrites.h"
#include "ir/composites.h"
#include "reference/resample.h"

namespace thaw::onnx {
namespace {

using namespace ir;

// Each position of a window that is spelled out costs a few nodes.
constexpr int64_t kMaxTaps = 4096;

bool has_kernels(Value x) { return x.dtype() == DType::F32 || x.dtype() == DType::F16; }

bool are_ones(const Shape& values) { return std::ranges::count(values, 1) == std::ssize(values); }

Window unpadded(const Window& window) {
  const Shape none(window.strides.size());
  return {window.strides, window.dilations, false, none, none};
}

// ONNX's SAME_UPPER is TensorFlow's SAME, but runtimes refuse it with dilation, and let it go negative.
bool can_pad_itself(const Window& window, const Shape& input, const Shape& kernel) {
  return fixed_padding(window, input, kernel) ||
         (are_ones(window.dilations) && std::ranges::equal(kernel, window.strides, std::greater_equal()));
}

Value span_of(const Window& window, Value kernel) { return (kernel - 1) * indices(window.dilations) + 1; }

// For the spatial axes: (before, after).
std::pair<Value, Value> padding_of(const Window& window, Value sizes, Value kernel) {
  if (!window.same) return {indices(window.pad_before), indices(window.pad_after)};
  const Value strides = indices(window.strides), count = (sizes + strides - 1) / strides;
  const Value total = maximum((count - 1) * strides + span_of(window, kernel) - sizes, 0.0);
  return {total / 2, total - total / 2};
}

Value pad_spatially(Value x, Value before, Value after, Value fill) {
  const Value rest = indices(Shape(x.rank() - 1 - before.dim(0)));
  return pad(x, stack({make_shape({index(0), before, rest}), make_shape({index(0), after, rest})}, 1), fill);
}

Value padded(Value x, const Window& window, Value kernel, Value fill) {
  const auto [before, after] = padding_of(window, shape_of(x, 1, -1), kernel);
  return pad_spatially(x, before, after, fill);
}

// For each position in the window, row-major, the elements of x that fall on it.
Values taps(Value x, const Window& window, const Shape& kernel, Value fill) {
  if (element_count(kernel) > kMaxTaps)
    unsupported("ONNX has no operator for this {} window of {}", name_of(x.dtype()), thaw::to_string(kernel));
  const Value whole = padded(x, window, indices(kernel), fill), strides = indices(window.strides);
  const Value counts =
      maximum((shape_of(whole, 1, -1) - span_of(window, indices(kernel)) + strides) / strides, 0.0);
  const Value sizes = make_shape({size_of(x, 0), counts, size_of(x, -1)});
  Shape steps = window.strides;
  steps.insert(steps.begin(), 1);
  steps.push_back(1);
  const Shape periods = strides_of(kernel);
  Values all;
  for (int64_t tap = 0; tap < element_count(kernel); ++tap) {
    Shape starts(x.rank());
    for (size_t axis = 0; axis < kernel.size(); ++axis)
      starts[axis + 1] = tap / periods[axis] % kernel[axis] * window.dilations[axis];
    all.push_back(slice(whole, indices(starts), sizes, steps));
  }
  return all;
}

Value combined(BinaryFn fn, const Values& terms) {
  Value result = terms[0];
  for (const Value term : std::span(terms).subspan(1)) result = binary(fn, result, term);
  return result;
}

Value lowest(DType dtype) { return reduce_all(ReduceFn::Max, constant(Tensor(dtype, {0}))); }

Value spell_conv(const Conv& op, Value x, Value filter) {
  const Shape kernel(filter.shape().begin(), filter.shape().end() - 2);
  const Value zero = scalar(x.dtype(), 0);
  if (has_kernels(x)) {
    if (can_pad_itself(op.window, x.shape(), kernel)) return {};
    return apply(Conv{unpadded(op.window), op.groups},
                 {padded(x, op.window, shape_of(filter, 0, -2), zero), filter});
  }
  if (!is_static(kernel))
    unsupported("a {} filter needs a size that is known before the run", name_of(x.dtype()));
  const Value groups = index(op.groups), inputs = size_of(filter, -2), outputs = size_of(filter, -1);
  const Value matrices = move_axis(
      reshape(filter, make_shape({index(element_count(kernel)), inputs, groups, outputs / groups})), 2, 1);
  Values terms = taps(x, op.window, kernel, zero);
  const Value pixels = shape_of(terms[0], 0, -1), count = count_of(terms[0], 0, x.rank() - 1);
  for (int64_t tap = 0; Value & term : terms)
    term =
        matmul(move_axis(reshape(term, make_shape({count, groups, inputs})), 1, 0), take(matrices, 0, tap++));
  return reshape(move_axis(combined(BinaryFn::Add, terms), 0, 1), make_shape({pixels, outputs}));
}

// A convolution by the mirrored filter, of the gradient with zeros between its elements.
Value spell_conv_transpose(const Conv& op, Value dy, Value filter, Value shape) {
  const int axes = dy.rank() - 2;
  const Value kernel = shape_of(filter, 0, axes), reach = span_of(op.window, kernel) - 1;
  const Value sizes = slice_axis(shape, 0, index(1), index(axes));
  const auto [before, after] = padding_of(op.window, sizes, kernel);
  const auto with_spatial = [&](Value spatial) {
    return make_shape({size_of(dy, 0), spatial, size_of(dy, -1)});
  };
  const auto at = [](Value spatial) { return make_shape({index(0), spatial, index(0)}); };
  Shape steps = op.window.strides;
  steps.insert(steps.begin(), 1);
  steps.push_back(1);
  const Value canvas = zeros(dy.dtype(), with_spatial(before + sizes + after + reach));
  const Value spread = apply(UpdateSlice{steps}, {canvas, dy, at(reach)});

  for (int axis = 0; axis < axes; ++axis) filter = reverse(filter, axis);
  const Value groups = index(op.groups), inputs = size_of(filter, -2), outputs = size_of(filter, -1) / groups;
  filter =
      move_axis(move_axis(reshape(filter, make_shape({kernel, inputs, groups, outputs})), -3, -1), -2, -3);
  filter = reshape(filter, make_shape({kernel, outputs, groups * inputs}));
  const Window window = unpadded({Shape(axes, 1), op.window.dilations});
  return apply(Conv{window, op.groups}, {slice(spread, at(before), with_spatial(sizes + reach)), filter});
}

Value spell_pool(const Pool& op, Value x) {
  bool is_native = has_kernels(x) && op.fn != ReduceFn::Sum && are_ones(op.window.dilations) &&
                   can_pad_itself(op.window, x.shape(), op.size);
  for (size_t axis = 0; axis < op.size.size() && !op.window.same; ++axis)
    is_native &= std::max(op.window.pad_before[axis], op.window.pad_after[axis]) < op.size[axis];
  if (is_native) return {};
  if (op.fn == ReduceFn::Max) return combined(BinaryFn::Max, taps(x, op.window, op.size, lowest(x.dtype())));
  const auto sum = [&](Value y) {
    return combined(BinaryFn::Add, taps(y, op.window, op.size, scalar(x.dtype(), 0)));
  };
  if (op.fn == ReduceFn::Sum) return sum(x);
  return sum(x) / sum(broadcast(scalar(x.dtype(), 1), make_shape({index(1), shape_of(x, 1, -1), index(1)})));
}

Value spell_dilate(const Window& window, Value x, Value filter) {
  const Shape kernel = {filter.dim(0), filter.dim(1)};
  if (!is_static(kernel)) return {};
  // In float64 an integer's sum is exact, and the padding cannot wrap around.
  const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::F64;
  const Value heights =
      reshape(cast(filter, dtype), make_shape({index(element_count(kernel)), size_of(filter, 2)}));
  Values terms = taps(cast(x, dtype), window, kernel, lowest(dtype));
  for (int64_t tap = 0; Value & term : terms) term = term + take(heights, 0, tap++);
  return cast(maximum(combined(BinaryFn::Max, terms), cast(lowest(x.dtype()), dtype)), x.dtype());
}

bool repeats_pixels(const Resample& op, int64_t input, int64_t output) {
  if (input <= 0 || output <= 0 || output % input != 0) return false;
  int64_t i = 0;
  return std::ranges::all_of(reference::resample_taps(op, input, output),
                             [&](const auto& tap) { return tap.low == i++ / (output / input); });
}

// Resize divides where TensorFlow multiplies. That rounding decides which pixel is nearest, and far into a
// picture it moves a blend by 1e-5 of an edge's contrast, which the net behind it amplifies. Feature maps
// keep the faster Resize.
bool suits_resize(const Resample& op, Value x, const Shape& result) {
  constexpr int64_t kPictureChannels = 4, kSmallSize = 64;
  if (op.method == Resample::Method::Nearest)
    return has_kernels(x) && repeats_pixels(op, x.dim(1), result[1]) &&
           repeats_pixels(op, x.dim(2), result[2]);
  const auto rounds_little = [&](int axis) {
    const int64_t input = x.dim(axis), output = result[axis];
    const bool is_exact =
        op.grid != Resample::Grid::AlignCorners && (output == 2 * input || input == 2 * output);
    return input > 0 && (input <= kSmallSize || is_exact);
  };
  return x.dim(3) <= 0 || x.dim(3) > kPictureChannels || (rounds_little(1) && rounds_little(2));
}

// With the arithmetic of reference::resample_taps.
Value spell_resample(const Resample& op, Value x, Value size) {
  const bool corners = op.grid == Resample::Grid::AlignCorners;
  const double half = op.grid == Resample::Grid::HalfPixel ? 0.5 : 0;
  for (const int axis : {2, 1}) {
    const Value input = size_of(x, axis), output = take(size, 0, axis - 1);
    const Value ends = corners ? cast(output > 1, DType::I64) : index(0);
    const Value scale = cast(input - ends, DType::F32) / cast(output - ends, DType::F32);
    Value place = (cast(iota(output), DType::F32) + half) * scale;
    if (op.method == Resample::Method::Linear) place = place - half;
    const Value fraction = place - floor(place);
    const auto pixels = [&](Value at) {
      return gather(x, minimum(maximum(cast(at, DType::I64), 0.0), input - 1), axis);
    };
    const bool rounds_up = corners && op.method == Resample::Method::Nearest;
    const Value low = pixels(rounds_up ? floor(place) + cast(fraction >= 0.5, DType::F32) : floor(place));
    const Value weight = reshape(fraction, indices(axis == 1 ? Shape{-1, 1, 1} : Shape{-1, 1}));
    x = op.method == Resample::Method::Nearest ? low
                                               : low + (pixels(unary(UnaryFn::Ceil, place)) - low) * weight;
  }
  return x;
}

Value spell_window_op(const Node& old, const Values& in) {
  switch (old.kind()) {
    case Kind::Conv: return spell_conv(old.op.get<Conv>(), in[0], in[1]);
    case Kind::ConvTranspose:
      return has_kernels(in[0])
                 ? Value()
                 : spell_conv_transpose(old.op.get<ConvTranspose>().forward, in[0], in[1], in[2]);
    case Kind::Pool: return spell_pool(old.op.get<Pool>(), in[0]);
    case Kind::Dilate: return spell_dilate(old.op.get<Dilate>().window, in[0], in[1]);
    case Kind::Resample: {
      const auto& op = old.op.get<Resample>();
      return suits_resize(op, in[0], old.types[0].shape) ? Value() : spell_resample(op, in[0], in[1]);
    }
    default: return {};
  }
}

}  // namespace

std::optional<Shape> fixed_padding(const Window& window, const Shape& input, const Shape& kernel) {
  Shape before = window.pad_before, after = window.pad_after;
  if (window.same) before = after = Shape(kernel.size());
  for (int axis = 0; axis < kernel.size() && window.same; ++axis) {
    const int64_t stride = window.strides[axis];
    if (kernel[axis] == kUnknown || (input[axis + 1] == kUnknown && stride > 1 && kernel[axis] > 1))
      return {};
    const int64_t size = std::max<int64_t>(input[axis + 1], 1);
    const auto [count, first] = window.extent(axis, size, kernel[axis]);
    before[axis] = first;
    after[axis] = std::max<int64_t>(
        (count - 1) * stride + (kernel[axis] - 1) * window.dilations[axis] + 1 - size - first, 0);
  }
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

Values spell_windows(const Node& old, const Values& inputs) {
  const Value result = spell_window_op(old, inputs);
  return result ? Values{result} : Values();
}

// batch_to_space(conv(space_to_batch(x))), whatever the sizes.
Values recover_dilation(const Node& old, const Values& inputs) {
  if (!is_composite(old, CompositeFn::BatchToSpace) || inputs[0].node->kind() != Kind::Conv) return {};
  const Node &conv = *inputs[0].node, &split = *conv.inputs[0].node;
  if (!is_composite(split, CompositeFn::SpaceToBatch)) return {};
  Conv op = conv.op.get<Conv>();
  const Shape block = to_integers(*inputs[1].constant());
  const Window& window = op.window;
  if (block != to_integers(*split.inputs[1].constant()) || block.size() != window.strides.size() ||
      window.same || !are_ones(window.strides) || !are_ones(window.dilations) ||
      window.pad_before != Shape(block.size()) || window.pad_after != window.pad_before) {
    return {};
  }
  op.window.dilations = block;
  const Value x = split.inputs[0], paddings = split.inputs[2], crops = inputs[2];
  const OriginScope scope(conv.origin);
  if (const Tensor* net = (paddings - crops).constant();
      net && std::ranges::min(net->values<int64_t>()) >= 0) {
    for (size_t axis = 0; axis < block.size(); ++axis) {
      op.window.pad_before[axis] = net->data<int64_t>()[2 * axis];
      op.window.pad_after[axis] = net->data<int64_t>()[2 * axis + 1];
    }
    return {apply(op, {x, conv.inputs[1]})};
  }
  const Value whole = apply(
      op,
      {pad_spatially(x, take(paddings, 1, 0), take(paddings, 1, 1), scalar(x.dtype(), 0)), conv.inputs[1]});
  const Value sizes = shape_of(whole, 1, -1) - take(crops, 1, 0) - take(crops, 1, 1);
  return {slice(whole, make_shape({index(0), take(crops, 1, 0), index(0)}),
                make_shape({size_of(whole, 0), sizes, size_of(whole, -1)}))};
}

}  // namespace thaw::onnx
