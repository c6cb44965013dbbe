#include "backends/cpu/legalize.h"

#include <cmath>

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/quantized_match.h"
#include "backends/cpu/step.h"
#include "base/convert.h"
#include "ir/build.h"
#include "ir/composites.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

// Below this the interpreter takes microseconds, and rewriting the graph far longer.
constexpr int64_t kLeastElements = 1024;

// For a convolution whose windows are copied out.
constexpr int64_t kMostTaps = 128;
constexpr int64_t kMostWindowElements = int64_t{1} << 25;

bool is_softmax(const Node& node) {
  return is_composite(node, CompositeFn::Softmax) || is_composite(node, CompositeFn::LogSoftmax);
}

// A type with kernels, in which the node gives the same results or nearer ones.
DType wider_type(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (const auto* pool = node.op.get_if<Pool>())
    return is_half(dtype) || (pool->fn == ReduceFn::Max && is_integer(dtype) && size_of(dtype) < 4)
               ? DType::F32
               : dtype;
  const auto* scatter = node.op.get_if<Scatter>();
  if (!is_one_of(node.family(), Family::Reduction, Family::Product) && !is_softmax(node) &&
      !(scatter && scatter->combine)) {
    return dtype;
  }
  if (is_half(dtype)) return DType::F32;
  if (!is_integer(dtype) || dtype == DType::U64) return dtype;
  const auto* reduce = node.op.get_if<Reduce>();
  return dtype == DType::U32 || size_of(dtype) == 8 || (reduce && reduce->fn == ReduceFn::Mean) ? DType::I64
                                                                                                : DType::I32;
}

// Where the last run of neighbouring axes starts.
size_t last_run(const Shape& shape, const std::vector<int>& axes) {
  size_t first = axes.empty() ? 0 : axes.size() - 1;
  const auto between = [&](int low, int high) {
    return element_count(std::span(shape).subspan(low + 1, high - low - 1));
  };
  while (first > 0 && between(axes[first - 1], axes[first]) == 1) --first;
  return first;
}

DType part_type(DType complex) { return complex == DType::C64 ? DType::F32 : DType::F64; }

Shape with_last(Shape shape, int64_t size) {
  shape.back() = size;
  return shape;
}

// One slice of the padded image for each tap of the filter.
Values taps_of(const Node& convolution) {
  const Value x = convolution.inputs[0];
  const Shape &filter = convolution.inputs[1].shape(),
              sizes = with_last(convolution.types[0].shape, x.dim(-1));
  const Window& window = convolution.op.get<Conv>().window;
  const int axes = x.rank() - 2;
  Shape margins(2 * x.shape().size()), steps(x.rank(), 1);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t before = window.extent(axis, x.dim(axis + 1), filter[axis]).pad_before;
    const int64_t reach =
        (sizes[axis + 1] - 1) * window.strides[axis] + (filter[axis] - 1) * window.dilations[axis] + 1;
    margins[2 * axis + 2] = before;
    margins[2 * axis + 3] = std::max<int64_t>(reach - before - x.dim(axis + 1), 0);
    steps[axis + 1] = window.strides[axis];
  }
  const Value padded = pad(x, constant(Tensor::of({x.rank(), 2}, margins)), scalar(x.dtype(), 0));
  Values taps;
  for (int64_t tap = 0; tap < element_count(std::span(filter).first(axes)); ++tap) {
    Shape starts(x.rank());
    for (int64_t axis = axes - 1, rest = tap; axis >= 0; rest /= filter[axis--])
      starts[axis + 1] = rest % filter[axis] * window.dilations[axis];
    taps.push_back(slice(padded, indices(starts), indices(sizes), steps));
  }
  return taps;
}

bool suits_taps(const Node& node) {
  const auto* conv = node.op.get_if<Conv>();
  if (!conv || node.types[0].dtype == DType::F32 || std::ranges::max(conv->window.strides) > kMostTaps ||
      std::ranges::max(conv->window.dilations) > kMostTaps) {
    return false;
  }
  const Value filter = node.inputs[1];
  const int64_t taps = element_count(filter.shape()) / filter.dim(-1) / filter.dim(-2);
  const int64_t pixels = element_count(node.types[0].shape) / filter.dim(-1),
                channels = node.inputs[0].dim(-1);
  const bool is_depthwise = conv->groups == channels && conv->groups == filter.dim(-1);
  return (conv->groups == 1 || is_depthwise) && taps <= kMostTaps &&
         taps * channels <= kMostWindowElements / pixels;
}

// Each rewrite is given a node of the graph being built. What it adds is rewritten in turn.
class Legalizer {
 public:
  using Rewrite = Values (Legalizer::*)(const Node&) const;

  explicit Legalizer(Context& context) : context_(context) {}

  static Rewrite rewrite_for(const Node& node) {
    if (lacks_byte_layer(node)) return &Legalizer::expand;
    if (is_one_of(node.family(), Family::Source, Family::Pointwise, Family::Movement) ||
        !suits_kernels(node) || std::ranges::none_of(node.inputs, [](Value x) {
          return element_count(x.shape()) >= kLeastElements;
        })) {
      return nullptr;
    }
    const Value x = node.inputs[0];
    if (wider_type(node) != x.dtype()) return &Legalizer::widen;
    const auto* reduce = node.op.get_if<Reduce>();
    const auto* scan = node.op.get_if<Cumulative>();
    if (is_complex(x.dtype())) {
      if (node.kind() == Kind::MatMul) return &Legalizer::multiply_parts;
      return (reduce && reduce->fn != ReduceFn::Prod) || (scan && scan->fn == ReduceFn::Sum)
                 ? &Legalizer::sum_parts
                 : nullptr;
    }
    if (reduce && last_run(x.shape(), reduce->axes) > 0) return &Legalizer::reduce_in_turn;
    if (node.kind() == Kind::Pool && x.rank() == 5 && x.dtype() == DType::F32)
      return &Legalizer::pool_in_turn;
    if (suits_taps(node)) return &Legalizer::convolve_by_taps;
    return is_softmax(node) && x.dtype() != DType::F32 ? &Legalizer::expand : nullptr;
  }

  std::optional<Values> operator()(const Node& old, const Values& inputs) const {
    if (is_one_of(old.kind(), Kind::If, Kind::While)) return std::nullopt;
    const Values copy = replay(old, inputs);
    return rewrite_for(old) ? legal(copy) : copy;
  }

 private:
  Values legal(const Values& results) const {
    const Rewrite rewrite = results[0].constant() ? nullptr : rewrite_for(*results[0].node);
    return rewrite ? (this->*rewrite)(*results[0].node) : results;
  }
  Value legal(Value result) const { return legal(Values{result})[0]; }

  // The copy of a constant is shared by the model's plans, so that it is packed only once.
  Value widened(Value x, DType dtype) const {
    const Tensor* weights = x.constant();
    if (!weights || dtype != DType::F32) return cast(x, dtype);
    const auto floats = context_.weights.get<float>(
        *weights, "float32 " + to_string(x.type()), weights->size(),
        [&](float* out) { convert_elements(x.dtype(), weights->bytes(), dtype, out, weights->size()); });
    return constant(Tensor(dtype, x.shape(), std::const_pointer_cast<float>(floats)));
  }

  Values widen(const Node& node) const {
    const DType dtype = node.inputs[0].dtype(), wide = wider_type(node);
    Values operands = node.inputs;
    operands[0] = widened(operands[0], wide);
    if (node.family() == Family::Product) operands[1] = widened(operands[1], wide);
    if (node.kind() == Kind::Scatter) operands[2] = widened(operands[2], wide);
    const bool is_logarithm = is_composite(node, CompositeFn::LogSoftmax);
    Values results = legal(!is_softmax(node) ? emit(node.op, operands)
                                             : Values{(is_logarithm ? log_softmax : softmax)(operands[0])});
    // A window's maximum starts from its own type's lowest number.
    if (const auto* pool = node.op.get_if<Pool>();
        pool && pool->fn == ReduceFn::Max && dtype != DType::BF16) {
      const double lowest_integer =
          is_signed_integer(dtype) ? -std::ldexp(0.5, 8 * static_cast<int>(size_of(dtype))) : 0;
      results[0] = maximum(results[0], dtype == DType::F16 ? -65504 : lowest_integer);
    }
    results[0] = cast(results[0], node.types[0].dtype);
    return results;
  }

  Values sum_parts(const Node& node) const {
    const Value parts = bitcast(node.inputs[0], part_type(node.types[0].dtype));
    return {bitcast(legal(apply(node.op, {parts})), node.types[0].dtype)};
  }

  // (a + bi)(c + di) is the row [a b] times the block [c d; -d c].
  Values multiply_parts(const Node& node) const {
    const auto& how = node.op.get<MatMul>();
    const DType dtype = node.types[0].dtype;
    const auto parts_of = [&](Value x, bool is_transposed) {
      return bitcast(is_transposed ? move_axis(x, -1, -2) : x, part_type(dtype));
    };
    const Value a = parts_of(node.inputs[0], how.transpose_a), b = parts_of(node.inputs[1], how.transpose_b);
    const Value blocks = stack({b, stack({-take(b, -1, 1), take(b, -1, 0)}, -1)}, -3);
    Shape left(a.shape().begin(), a.shape().end() - 1), right(b.shape().begin(), b.shape().end() - 1);
    left.back() *= 2;
    right.end()[-2] *= 2;
    right.back() *= 2;
    Shape result = node.types[0].shape;
    result.push_back(2);
    const Value product = matmul(reshape(a, indices(left)), reshape(blocks, indices(right)));
    return {bitcast(reshape(product, indices(result)), dtype)};
  }

  Values reduce_in_turn(const Node& node) const {
    const auto& [fn, axes, keep_dims] = node.op.get<Reduce>();
    const Value x = node.inputs[0];
    const ReduceFn each = fn == ReduceFn::Mean ? ReduceFn::Sum : fn;
    const auto split = axes.begin() + static_cast<ptrdiff_t>(last_run(x.shape(), axes));
    const Value partial = legal(reduce(each, x, {axes.begin(), split}, true));
    const Value total = reshape(reduce(each, partial, {split, axes.end()}), indices(node.types[0].shape));
    const int64_t count = element_count(x.shape()) / element_count(total.shape());
    return {fn == ReduceFn::Mean ? total / static_cast<double>(count) : total};
  }

  // Over each plane, and then from plane to plane.
  Values pool_in_turn(const Node& node) const {
    const Pool& pool = node.op.get<Pool>();
    const auto flat_pool = [&](Value x, const Shape& shape, auto pick) {
      const Window& window = pool.window;
      const Window flat{pick(window.strides, 1), pick(window.dilations, 1), window.same,
                        window.same ? Shape() : pick(window.pad_before, 0),
                        window.same ? Shape() : pick(window.pad_after, 0)};
      return apply(Pool{pool.fn, pick(pool.size, 1), flat}, {reshape(x, indices(shape))});
    };
    const Shape &from = node.inputs[0].shape(), &to = node.types[0].shape;
    const Value planes = flat_pool(node.inputs[0], {from[0] * from[1], from[2], from[3], from[4]},
                                   [](const Shape& all, int64_t) { return Shape{all[1], all[2]}; });
    const Value volumes = flat_pool(planes, {from[0], from[1], to[2] * to[3], to[4]},
                                    [](const Shape& all, int64_t neutral) { return Shape{all[0], neutral}; });
    return {reshape(volumes, indices(to))};
  }

  Values convolve_by_taps(const Node& node) const {
    const Values taps = taps_of(node);
    const Value matrix = reshape(node.inputs[1], indices({-1, node.result().dim(-1)}));
    if (node.op.get<Conv>().groups == 1) {
      const Value windows = reshape(concat(taps, -1), indices({-1, matrix.dim(0)}));
      return {reshape(matmul(windows, matrix), indices(node.types[0].shape))};
    }
    Value sum = taps[0] * take(matrix, 0, 0);
    for (int64_t tap = 1; tap < std::ssize(taps); ++tap) sum = sum + taps[tap] * take(matrix, 0, tap);
    return {sum};
  }

  Values expand(const Node& node) const { return replay(*node.regions[0], node.inputs, *this); }

  Context& context_;
};

bool needs_rewriting(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    if (!is_one_of(node->kind(), Kind::If, Kind::While)) return Legalizer::rewrite_for(*node) != nullptr;
    return needs_rewriting(*node->regions[0]) || needs_rewriting(*node->regions[1]);
  });
}

}  // namespace

GraphPtr legalize(Context& context, GraphPtr graph) {
  if (!needs_rewriting(*graph)) return graph;
  std::vector<Type> params;
  for (const Value param : graph->params) params.push_back(param.type());
  return trace(params, reference::folding(),
               [&](const Values& arguments) { return replay(*graph, arguments, Legalizer(context)); });
}

}  // namespace thaw::cpu
