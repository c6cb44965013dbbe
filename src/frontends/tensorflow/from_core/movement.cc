// Movement, indexing and reductions in TensorFlow's spelling.

#include "frontends/tensorflow/from_core/translator.h"

namespace thaw::tf::from_core {
namespace {

using ir::Kind;

Wire shape_of(Translator& to, const Wire& x) {
  return {to.add({"Shape"}, {x}, {{"out_type", type_attribute(DType::I64)}}).tensor, DType::I64};
}

// The begin, end and strides of a strided slice.
Wires strided_bounds(Translator& to, const Wire& starts, const Wire& sizes, const Shape& steps) {
  const Wire strides = to.integers(steps);
  Wire end = to.add({"AddV2", "T", "z"}, {starts, to.add({"Mul", "T", "z"}, {sizes, strides})});
  if (std::ranges::any_of(steps, [](int64_t step) { return step < 0; })) {
    // A negative end would count from the back, unless it lies far outside.
    const Wire is_before = to.add({"Less", "T", "z"}, {end, to.scalar(DType::I64, 0)});
    end.tensor = to.add({"SelectV2", "- T"}, {is_before, to.scalar(DType::I64, -0x1p62), end}).tensor;
  }
  return {starts, end, strides};
}

Wire slice(Translator& to, const Shape& steps, const Wires& in) {
  if (std::ranges::count(steps, 1) == std::ssize(steps)) return to.add({"Slice", "T Index"}, in);
  const Wires bounds = strided_bounds(to, in[1], in[2], steps);
  return to.add({"StridedSlice", "T Index"}, {in[0], bounds[0], bounds[1], bounds[2]});
}

Wire pad(Translator& to, ir::Pad::Mode mode, const Wires& in) {
  if (mode == ir::Pad::Mode::Constant) return to.add({"PadV2", "T Tpaddings"}, in);
  return to.add({"MirrorPad", "T Tpaddings"}, {in[0], in[1]},
                {{"mode", {.strings = {mode == ir::Pad::Mode::Reflect ? "REFLECT" : "SYMMETRIC"}}}});
}

Wires scatter(Translator& to, const ir::Node& node, Wires in) {
  const ir::Scatter& how = node.op.get<ir::Scatter>();
  if (how.skip_negative) {
    const Wire least = to.add({"Min", "T Tidx"}, {in[1], to.integers({-1})});
    const Wire counts = to.add({"GreaterEqual", "T", "z"}, {least, to.scalar(least.dtype, 0)});
    const Wire kept{to.add({"Where", "", "index"}, {counts}).tensor, DType::I64};
    for (const int part : {1, 2}) in[part] = to.add({"GatherNd", "Tparams Tindices"}, {in[part], kept});
  }
  const std::string_view op = !how.combine                        ? "TensorScatterUpdate"
                              : *how.combine == ir::BinaryFn::Add ? "TensorScatterAdd"
                              : *how.combine == ir::BinaryFn::Sub ? "TensorScatterSub"
                              : *how.combine == ir::BinaryFn::Min ? "TensorScatterMin"
                              : *how.combine == ir::BinaryFn::Max ? "TensorScatterMax"
                                                                  : "";
  return op.empty() ? Wires() : Wires{to.add({op, "T Tindices"}, in)};
}

OpSpelling reduction_op(ir::ReduceFn fn, DType dtype) {
  if (dtype == DType::Bool) return {fn == ir::ReduceFn::Min ? "All" : "Any", "- Tidx"};
  switch (fn) {
    case ir::ReduceFn::Sum: return {"Sum", "T Tidx"};
    case ir::ReduceFn::Prod: return {"Prod", "T Tidx"};
    case ir::ReduceFn::Min: return {"Min", "T Tidx"};
    case ir::ReduceFn::Max: return {"Max", "T Tidx"};
    default: return {"Mean", "T Tidx"};
  }
}

}  // namespace

Wires translate_movement(Translator& to, const ir::Node& node, const Wires& in) {
  switch (node.kind()) {
    case Kind::Iota:
      return {to.add({"Range", "Tidx"}, {to.scalar(DType::I64, 0), in[0], to.scalar(DType::I64, 1)})};
    case Kind::ShapeOf: return {shape_of(to, in[0])};
    case Kind::Bitcast: return {to.add({"Bitcast"}, in, {{"type", type_attribute(node.types[0].dtype)}})};
    case Kind::Reshape: return {to.add({"Reshape", "T Tshape"}, in)};
    case Kind::Transpose: {
      const std::vector<int>& order = node.op.get<ir::Transpose>().permutation;
      return {to.add({"Transpose", "T Tperm", "y"}, {in[0], to.constant(Tensor::vector(order))})};
    }
    case Kind::Broadcast: return {to.add({"BroadcastTo", "T Tidx"}, in)};
    case Kind::Slice: return {slice(to, node.op.get<ir::Slice>().steps, in)};
    case Kind::UpdateSlice: {
      const Wires bounds =
          strided_bounds(to, in[2], shape_of(to, in[1]), node.op.get<ir::UpdateSlice>().steps);
      return {
          to.add({"TensorStridedSliceUpdate", "T Index"}, {in[0], bounds[0], bounds[1], bounds[2], in[1]})};
    }
    case Kind::Concat: {
      if (in.size() == 1) return in;
      Wires parts = in;
      parts.push_back(to.scalar(DType::I32, node.op.get<ir::Concat>().axis));
      return {to.add({"ConcatV2"}, parts, {{"N", integer_attribute(std::ssize(in))}})};
    }
    default: return {pad(to, node.op.get<ir::Pad>().mode, in)};
  }
}

Wires translate_indexing(Translator& to, const ir::Node& node, const Wires& in) {
  switch (node.kind()) {
    case Kind::Gather: {
      const auto [axis, batch_dims] = node.op.get<ir::Gather>();
      return {to.add({"GatherV2", "Tparams Tindices Taxis"}, {in[0], in[1], to.scalar(DType::I32, axis)},
                     {{"batch_dims", integer_attribute(batch_dims)}})};
    }
    case Kind::GatherNd: return {to.add({"GatherNd", "Tparams Tindices"}, in)};
    case Kind::Scatter: return scatter(to, node, in);
    case Kind::NonZero: return {to.add({"Where", "T", "index"}, in)};
    default: return {};
  }
}

Wires translate_reduction(Translator& to, const ir::Node& node, const Wires& in) {
  switch (node.kind()) {
    case Kind::Reduce: {
      const ir::Reduce& op = node.op.get<ir::Reduce>();
      return {to.add(reduction_op(op.fn, in[0].dtype), {in[0], to.constant(Tensor::vector(op.axes))},
                     {{"keep_dims", flag_attribute(op.keep_dims)}})};
    }
    case Kind::ArgReduce: {
      const auto [largest, axis] = node.op.get<ir::ArgReduce>();
      return {to.add({largest ? "ArgMax" : "ArgMin", "T Tidx"}, {in[0], to.scalar(DType::I32, axis)})};
    }
    case Kind::Cumulative: {
      const ir::Cumulative& op = node.op.get<ir::Cumulative>();
      if (!is_one_of(op.fn, ir::ReduceFn::Sum, ir::ReduceFn::Prod)) return {};
      return {to.add({op.fn == ir::ReduceFn::Sum ? "Cumsum" : "Cumprod", "T Tidx", "out"},
                     {in[0], to.scalar(DType::I32, op.axis)},
                     {{"exclusive", flag_attribute(op.exclusive)}, {"reverse", flag_attribute(op.reverse)}})};
    }
    default: {
      if (!node.op.get<ir::Sort>().descending) return {};
      const Wire values = to.add({"TopKV2", "T", "values"}, {in[0], to.cast(in[1], DType::I32)});
      return {values, to.cast({to.output("indices", 1), DType::I32}, DType::I64)};
    }
  }
}

}  // namespace thaw::tf::from_core
