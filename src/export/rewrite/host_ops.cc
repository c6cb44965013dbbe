// The host ops that ONNX's standard operators can express. The importer gives them their names and operands.

#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "export/rewrite/rewrites.h"
#include "host_ops/images.h"
#include "host_ops/table_search.h"

namespace thaw::onnx {
namespace {

using namespace ir;

bool is_set(Value flag) { return number_in(flag) == 1; }

Value as_scalar(Value x, DType dtype) { return reshape(cast(x, dtype), indices({})); }

// (image, class, box) for each box that is kept of boxes[images, n, 4] with scores[images, classes, n].
// `settings` are the limit, the overlap threshold, and perhaps the score threshold.
Value suppress(Value boxes, Value scores, std::span<const Value> settings) {
  const Value threshold =
      settings.size() > 2 ? settings[2] : scalar(DType::F32, std::numeric_limits<float>::lowest());
  const Values operands = {cast(boxes, DType::F32), cast(scores, DType::F32),
                           flatten(cast(settings[0], DType::I64)), flatten(cast(settings[1], DType::F32)),
                           flatten(cast(threshold, DType::F32))};
  return emit_operator({"NonMaxSuppression"}, operands, {{DType::I64, {kUnknown, 3}}})[0];
}

Values non_max_suppression(const Values& in, bool pads) {
  // An operand after the settings only carries the padded size.
  const auto end = std::find_if(in.begin() + 2, in.end(), [](Value x) { return x.dtype() == DType::U8; });
  const std::span<const Value> settings(in.begin() + 2, end);
  if (settings.size() > 3 && number_in(settings[3]) != 0) return {};  // Soft suppression.
  const Value kept =
      gather(suppress(expand_dims(in[0], 0), expand_dims(expand_dims(in[1], 0), 0), settings), index(2), 1);
  const Value count = size_of(kept, 0);
  Values results = {cast(kept, DType::I32), gather(in[1], kept)};
  for (Value& result : results) {
    if (!pads) continue;
    const Value limit = as_scalar(in[2], DType::I64);
    result = slice_axis(concat({result, zeros(result.dtype(), make_shape({limit}))}, 0), 0, index(0), limit);
  }
  results.push_back(cast(count, DType::I32));
  return results;
}

// The scores that survive are marked in a dense table, from which each image's best are then taken.
Values suppress_by_class(const Values& in) {
  const Value scores = transpose(in[1], {0, 2, 1}), total = in[2];
  const Value images = size_of(scores, 0), classes = size_of(scores, 1), count = size_of(scores, 2);
  check((total > 0) & (in[3] > 0), "the numbers of boxes to keep must be positive");
  const bool is_shared = in[0].dim(2) == 1;
  const Value boxes =
      is_shared ? squeeze(in[0], 2)
                : reshape(broadcast(transpose(in[0], {0, 2, 1, 3}), make_shape({shape_of(scores), index(4)})),
                          make_shape({images * classes, count, index(4)}));
  const Value grouped = is_shared ? scores : reshape(scores, make_shape({images * classes, index(1), count}));
  const Value kept = suppress(boxes, grouped, std::span(in).subspan(3, 3));
  const Value nothing = scalar(DType::F32, -INFINITY);
  const Value table = scatter(broadcast(nothing, shape_of(grouped)), kept, gather_nd(grouped, kept));
  const Value rows = concat({reshape(table, make_shape({images, classes * count})),
                             broadcast(nothing, make_shape({images, total}))},
                            1);
  const Values best = emit(Sort{true}, {rows, total});

  const Value is_kept = best[0] > nothing;
  const Value place = where(is_kept, best[1], 0.0);
  const Value candidates =
      reshape(boxes, make_shape({images, is_shared ? count : classes * count, index(4)}));
  Value corners = gather(candidates, is_shared ? floor_mod(place, count) : place, 1, 1);
  if (is_set(in[6])) corners = minimum(maximum(corners, 0.0), 1);
  return {where(expand_dims(is_kept, -1), corners, 0.0), where(is_kept, best[0], 0.0),
          cast(place / count, DType::F32), reduce(ReduceFn::Sum, cast(is_kept, DType::I32), {1})};
}

// RoiAlign samples other points and has no value for the outside, so this gathers the pixels itself.
Values crop_and_resize(const Values& in) {
  const bool is_nearest = is_set(in[4]);
  const Value images = in[0], boxes = cast(in[1], DType::F32);
  check(in[3] > 0, "the crops' size must be positive");
  check(abs(boxes) < INFINITY, "a box has a coordinate that is not finite");
  check(equal(size_of(in[2]), size_of(boxes, 0)), "there must be an index for each box");
  check((in[2] >= 0) & (cast(in[2], DType::I64) < size_of(images, 0)), "a box's image is out of range");
  struct Samples {
    Value is_inside, low, high, fraction;
  };
  // As [boxes, height, 1] for the first axis, and [boxes, 1, width] for the second.
  const auto samples = [&](int axis) {
    const Value from = slice_axis(boxes, 1, index(axis), index(1)),
                to = slice_axis(boxes, 1, index(axis + 2), index(1));
    const Value last = cast(size_of(images, axis + 1) - 1, DType::F32),
                count = cast(take(in[3], 0, axis), DType::I64);
    const Value spread =
        from * last + cast(iota(count), DType::F32) * ((to - from) * last / cast(count - 1, DType::F32));
    Value at = expand_dims(select(count > 1, spread, (from + to) * 0.5 * last), 2 - axis);
    const Value is_inside = (at >= 0) & (at <= last);
    at = where(is_inside, at, 0.0);
    if (is_nearest) at = floor(at) + cast(at - floor(at) >= 0.5, DType::F32);
    return Samples{is_inside, cast(floor(at), DType::I64), cast(unary(UnaryFn::Ceil, at), DType::I64),
                   expand_dims(at - floor(at), -1)};
  };
  const Samples y = samples(0), x = samples(1);
  const Value pixels = reshape(images, make_shape({count_of(images, 0, 3), size_of(images, 3)}));
  const Value first_row = expand_dims(expand_dims(cast(in[2], DType::I64) * size_of(images, 1), -1), -1);
  const auto pixel = [&](Value row, Value column) {
    return cast(gather(pixels, (first_row + row) * size_of(images, 2) + column), DType::F32);
  };
  const auto mix = [](Value a, Value b, Value fraction) { return a + (b - a) * fraction; };
  const auto along = [&](Value row) { return mix(pixel(row, x.low), pixel(row, x.high), x.fraction); };
  const Value crops = is_nearest ? pixel(y.low, x.low) : mix(along(y.low), along(y.high), y.fraction);
  return {where(expand_dims(y.is_inside & x.is_inside, -1), crops, in[5])};
}

// These resizers weigh a few pixels along each axis in turn. Running one on an identity matrix tells the
// weights, so that they need no second definition.
Tensor resizing_matrix(const Host& op, const Values& in, int axis, int64_t input, int64_t output) {
  Tensor identity = Tensor::zeros(DType::F32, {1, input, 1, input});
  for (int64_t i = 0; i < input; ++i) identity.data<float>()[i * (input + 1)] = 1;
  const Tensor size = Tensor::vector<int64_t>({output, 1});
  const auto setting = [&](int position) { return in[position].constant()->item<int64_t>(); };
  if (op.id.fn == HostFn::ResizeArea)
    return host_ops::resize_area(identity, size, static_cast<host_ops::PixelGrid>(setting(2)));
  if (op.id.fn == HostFn::ResizeBicubic)
    return host_ops::resize_bicubic(identity, size, static_cast<host_ops::PixelGrid>(setting(2)));
  const auto along_axis = [&](int position, float across) {
    return Tensor::vector<float>(
        {static_cast<float>(to_doubles(*in[position].constant()).at(axis - 1)), across});
  };
  return host_ops::scale_and_translate(identity, size, along_axis(2, 1), along_axis(3, 0),
                                       static_cast<host_ops::Filter>(setting(4)), is_set(in[5]));
}

Value resize_axis(const Host& op, const Values& in, Value images, int axis, int64_t output) {
  const int64_t input = images.dim(axis);
  const Tensor matrix = resizing_matrix(op, in, axis, input, output);

  // The weights that are not zero lie side by side.
  const auto is_used = [](float weight) { return weight != 0; };
  Shape firsts;
  int64_t width = 1;
  for (int64_t i = 0; i < output; ++i) {
    const std::span row = matrix.values<float>().subspan(i * input, input);
    firsts.push_back(std::ranges::find_if(row, is_used) - row.begin());
    width = std::max(width, row.rend() - std::find_if(row.rbegin(), row.rend(), is_used) - firsts.back());
  }
  const Value pixels = expand_dims(minimum(indices(firsts), index(input - width)), 1) + iota(index(width));
  const Value weights = gather(constant(matrix.reshaped({output, input})), pixels, 1, 1);
  const Shape spread = axis == 1 ? Shape{output, width, 1, 1} : Shape{output, width, 1};
  return reduce(ReduceFn::Sum, gather(images, pixels, axis) * reshape(weights, indices(spread)), {axis + 1});
}

Values resize(const Node& old, const Values& in) {
  constexpr int64_t kLargestProbed = 1 << 13;
  const Shape& result = old.types[0].shape;
  for (const int64_t size : {in[0].dim(1), in[0].dim(2), result[1], result[2]}) {
    if (size <= 0 || size > kLargestProbed) return {};
  }
  if (!std::all_of(in.begin() + 1, in.end(), [](Value x) { return x.constant(); })) return {};
  const auto& op = old.op.get<Host>();
  return {resize_axis(op, in, resize_axis(op, in, cast(in[0], DType::F32), 1, result[1]), 2, result[2])};
}

Values table_find(const host_ops::Table& table, const Values& in) {
  const std::vector<Tensor> contents = table.contents();
  const Tensor &keys = contents[0], &values = contents[1];
  const bool has_text = keys.dtype() == DType::String;
  if (keys.rank() != 1 || (!has_text && !is_integer(keys.dtype()))) return {};
  const Value shape =
      make_shape({shape_of(in[0]), indices({values.shape().begin() + 1, values.shape().end()})});
  if (keys.size() == 0) return {broadcast(in[1], shape)};
  Shape rows(keys.size());
  std::iota(rows.begin(), rows.end(), 0);
  const Operator search = {"LabelEncoder",
                           {{has_text ? "keys_strings" : "keys_int64s", keys},
                            {"values_int64s", Tensor::vector(rows)},
                            {"default_int64", Tensor::scalar(-1)}}};
  const Value row =
      emit_operator(search, {has_text ? in[0] : cast(in[0], DType::I64)}, {{DType::I64, in[0].shape()}})[0];
  const Value is_found = reshape(row >= 0, make_shape({shape_of(row), indices(Shape(values.rank() - 1, 1))}));
  return {select(is_found, gather(constant(values), maximum(row, 0.0)), in[1])};
}

// ONNX's Cast takes strings, and the core's does not.
Values cast_text(Value x, DType dtype) {
  // A runtime writes a narrow integer as it likes.
  if (is_integer(x.dtype()) && x.dtype() != DType::U64) x = cast(x, DType::I64);
  return emit_operator({"Cast"}, {x}, {{dtype, x.shape()}});
}

// A runtime's Cast reads what it can from the front of the text, and wraps an integer that is too large.
Values parse_numbers(Value text, DType dtype) {
  const std::string number = is_float(dtype)
                                 ? R"((?i)[-+]?(inf|infinity|nan|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+))"
                             : is_signed_integer(dtype) ? R"([-+]?\d+)"
                                                        : R"(\+?\d+)";
  const Operator matches = {"RegexFullMatch", {{"pattern", Tensor::scalar(R"(\s*)" + number + R"(\s*)")}}};
  check(emit_operator(matches, {text}, {{DType::Bool, text.shape()}})[0], "the text is not a number");
  if (is_float(dtype) || size_of(dtype) == 8) return cast_text(text, dtype);
  const Value wide = cast_text(text, DType::I64)[0];
  const double lowest = is_signed_integer(dtype) ? INT32_MIN : 0;
  check((wide >= lowest) & (wide <= lowest + UINT32_MAX), "the number is out of range");
  return {cast(wide, dtype)};
}

// Matrices. These work in float64, as the host does.

Value transposed(Value matrices, bool is_wanted) {
  return is_wanted ? move_axis(matrices, -1, -2) : matrices;
}

Value identity_like(Value matrices) {
  const Value rows = iota(size_of(matrices, -1));
  return broadcast(cast(equal(expand_dims(rows, 1), rows), matrices.dtype()), shape_of(matrices));
}

struct Elimination {
  Value solution;
  Value sign;  // Of the determinant, as is the next.
  Value logarithm;
};

// Gauss and Jordan's, with partial pivoting.
Elimination eliminate(Value matrices, Value right) {
  const DType dtype = matrices.dtype();
  const int batch = matrices.rank() - 2;
  const Value size = size_of(matrices, -1), rows = iota(size);
  const Value none = zeros(DType::F64, shape_of(matrices, 0, batch));
  const Values last = repeat(
      size, {cast(concat({matrices, right}, -1), DType::F64), none + 1, none},
      [&](Value k, const Values& state) {
        const Value best =
            apply(ArgReduce{true, batch}, {where(rows >= k, abs(gather(state[0], k, -1)), -1)});
        const Value chosen = expand_dims(best, -1);
        const Value swapped = gather(
            state[0], select(equal(rows, k), chosen, select(equal(rows, chosen), k, rows)), batch, batch);
        const Value row = gather(swapped, k, batch), pivot = gather(row, k, batch);
        const Value scaled = expand_dims(row / expand_dims(where(equal(pivot, 0.0), 1, pivot), -1), batch);
        const Value cleared = swapped - expand_dims(gather(swapped, k, -1), -1) * scaled;
        const Value sign = state[1] * unary(UnaryFn::Sign, pivot);
        return Values{select(expand_dims(equal(rows, k), 1), scaled, cleared),
                      select(equal(best, k), sign, -sign), state[2] + log(abs(pivot))};
      });
  const Value is_singular = expand_dims(expand_dims(equal(last[1], 0.0), -1), -1);
  return {cast(where(is_singular, NAN, slice_axis(last[0], -1, size, size_of(right, -1))), dtype), last[1],
          last[2]};
}

Value solve(Value matrices, Value right) {
  const Elimination result = eliminate(matrices, right);
  check(not_equal(result.sign, 0.0), "a matrix is not invertible");
  return result.solution;
}

Value cholesky(Value matrices) {
  const Value rows = iota(size_of(matrices, -1)), wide = cast(matrices, DType::F64);
  const Values last =
      repeat(size_of(matrices, -1), {wide, zeros_like(wide)}, [&](Value k, const Values& state) {
        const Value rest = gather(state[0], k, -1);
        const Value column =
            expand_dims(where(rows >= k, rest / sqrt(expand_dims(gather(rest, k, -1), -1)), 0.0), -1);
        return Values{state[0] - column * transposed(column, true), select(equal(rows, k), column, state[1])};
      });
  // The whole triangle is NaN if the matrix is not positive definite.
  const Value spoiled = reduce(ReduceFn::Sum, last[1], {-2, -1}, true) * 0.0;
  return cast(where(expand_dims(rows, 1) >= rows, last[1] + spoiled, 0.0), matrices.dtype());
}

Values matrix_op(const Host& op, const Values& in) {
  const Value a = in[0];
  if (op.id.fn == HostFn::Cholesky) return {cholesky(a)};
  if (op.id.fn == HostFn::Invert) return {solve(transposed(a, is_set(in[1])), identity_like(a))};
  if (op.id.fn == HostFn::Solve) return {solve(transposed(a, is_set(in[2])), in[1])};
  if (op.id.fn == HostFn::SolveTriangular) {
    const Value columns = iota(size_of(a, -1)), rows = expand_dims(columns, 1);
    const Value triangle = where(is_set(in[2]) ? rows >= columns : rows <= columns, a, 0.0);
    return {eliminate(transposed(triangle, is_set(in[3])), in[1]).solution};
  }
  if (op.id.fn != HostFn::Determinant && op.id.fn != HostFn::LogDeterminant) return {};
  const Elimination result = eliminate(a, slice_axis(a, -1, index(0), index(1)));
  if (op.id.fn == HostFn::Determinant) return {cast(result.sign * exp(result.logarithm), a.dtype())};
  return {cast(result.sign, a.dtype()), cast(result.logarithm, a.dtype())};
}

}  // namespace

Values spell_host_op(const Node& old, const Values& inputs) {
  const auto& op = old.op.get<Host>();
  if (const auto* search = op.run.target<host_ops::TableSearch>()) return table_find(*search->table, inputs);
  switch (op.id.fn) {
    case HostFn::NonMaxSuppression: return non_max_suppression(inputs, false);
    case HostFn::PaddedSuppression: return non_max_suppression(inputs, true);
    case HostFn::SuppressByClass: return suppress_by_class(inputs);
    case HostFn::CropAndResize: return crop_and_resize(inputs);
    case HostFn::ResizeBicubic:
    case HostFn::ResizeArea:
    case HostFn::ScaleAndTranslate: return resize(old, inputs);
    case HostFn::ToDecimal: return cast_text(inputs[0], old.types[0].dtype);
    case HostFn::ParseNumbers: return parse_numbers(inputs[0], old.types[0].dtype);
    // A graph that changes a table is refused, so a table is what it is now.
    case HostFn::TableSize: return {constant(op.run({})[0])};
    // An export could not start again with another guess, so it fails now.
    case HostFn::RefuteGuess: op.run({}); return {};
    default: return inputs.empty() ? Values() : matrix_op(op, inputs);
  }
}

}  // namespace thaw::onnx
