// Ops that combine or order elements along axes, and transforms of signals.

#include <bit>

#include "frontends/tflite/integers.h"

namespace thaw::tflite {
namespace {

using namespace ir;
using N = const OpNode&;

// Each once, although the file may repeat it.
std::vector<int> reduced_axes(const OpNode& node) {
  std::vector<int> axes;
  for (const int64_t axis : node.constant_integers(1)) {
    // A scalar is given back as it is, whatever the axes.
    if (node[0].rank() > 0 && std::ranges::count(axes, normalize_axis(axis, node[0].rank())) == 0)
      axes.push_back(normalize_axis(axis, node[0].rank()));
  }
  return axes;
}

template <ReduceFn Fn>
Values lower_reduction(const OpNode& node) {
  return {reduce(Fn, node[0], reduced_axes(node), node.flag("keep_dims"))};
}

Values lower_quantized_total(const OpNode& node) {
  const Grid in = node.grid(0), out = node.result_grid();
  const std::vector<int> axes = reduced_axes(node);
  int64_t count = 1;
  for (const int axis : axes) count *= node.known_size(node[0], axis);

  FixedFactor factor = FixedFactor::nearest(double{in.scale} / out.scale);
  if (node.op() == "MEAN" && count > 0) {
    const int shift = std::min(
        {static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1, 32, 31 + factor.exponent});
    factor = {static_cast<int32_t>((int64_t{factor.mantissa} << shift) / count), factor.exponent - shift};
  }
  const IntegerRange stored = range_of(in.dtype);
  const DType exact = count <= (1 << 24) / (stored.high - stored.low) ? DType::F32 : DType::I64;
  const Value sums = reduce(ReduceFn::Sum, cast(node[0], exact) - in.zero, axes, node.flag("keep_dims"));
  return {cast(clamp(times(cast(sums, DType::I64), factor) + out.zero, range_of(out.dtype)), out.dtype)};
}

Values lower_arg_reduction(const OpNode& node) {
  const std::vector<int> axes = reduced_axes(node);
  if (axes.size() != 1) fail("there must be one axis");
  return {apply(ArgReduce{node.op() == "ARG_MAX", axes[0]}, {node[0]})};
}

Values lower_segments(const OpNode& node, const char* op) {
  return node.tensorflow(op, {node[0], node[1], node.as_scalar(2)});
}

// TensorFlow's op only crops its input to the transform's lengths. LiteRT's pads it too.
Values lower_fourier(const OpNode& node) {
  const Value x = node[0];
  const Value lacking = maximum(make_shape({node[1]}) - shape_of(x, -2, x.rank()), 0.0);
  const Value after = make_shape({indices(Shape(x.rank() - 2)), lacking});
  return node.tensorflow("RFFT2D",
                         {pad(x, stack({zeros_like(after), after}, 1), scalar(x.dtype(), 0)), node[1]});
}

constexpr OpEntry kReductionOps[] = {
    {"SUM", lower_reduction<ReduceFn::Sum>, lower_quantized_total},
    {"MEAN", lower_reduction<ReduceFn::Mean>, lower_quantized_total},
    {"REDUCE_PROD", lower_reduction<ReduceFn::Prod>},
    {"REDUCE_MAX REDUCE_ANY", lower_reduction<ReduceFn::Max>, as_stored},
    {"REDUCE_MIN REDUCE_ALL", lower_reduction<ReduceFn::Min>, as_stored},
    {"ARG_MAX ARG_MIN", lower_arg_reduction, as_stored},
    {"TOPK_V2", [](N n) { return n.tensorflow("TopKV2", {n[0], n.as_scalar(1)}); }, as_stored},
    {"CUMSUM", [](N n) { return n.tensorflow("Cumsum", {n[0], n.as_scalar(1)}); }},
    {"UNIQUE", "Unique", as_stored},
    {"SEGMENT_SUM", "SegmentSum"},
    {"UNSORTED_SEGMENT_SUM", [](N n) { return lower_segments(n, "UnsortedSegmentSum"); }},
    {"UNSORTED_SEGMENT_PROD", [](N n) { return lower_segments(n, "UnsortedSegmentProd"); }},
    {"UNSORTED_SEGMENT_MAX", [](N n) { return lower_segments(n, "UnsortedSegmentMax"); }},
    {"UNSORTED_SEGMENT_MIN", [](N n) { return lower_segments(n, "UnsortedSegmentMin"); }},
    {"RFFT2D", lower_fourier},
    {"AudioSpectrogram", "AudioSpectrogram"},
    {"Mfcc", "Mfcc"},
};

}  // namespace

OpTable reduction_ops() { return kReductionOps; }

}  // namespace thaw::tflite
