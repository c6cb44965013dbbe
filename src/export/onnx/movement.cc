// Ops that move, select or reduce elements. Most work in whatever order their operand's axes are held in.

#include <cmath>
#include <set>

#include "base/error.h"
#include "export/onnx/translator.h"
#include "export/rewrite/rewrites.h"
#include "ir/build.h"

namespace thaw::onnx {
namespace {

using ir::Kind;
using ir::ReduceFn;

constexpr int kAllowZeroOpset = 14;
constexpr int kAxesAsInputOpset = 18;

Shape to_shape(const Order& order) { return {order.begin(), order.end()}; }

Sizes without_ones(Sizes sizes) {
  std::erase(sizes, Size{1});
  return sizes;
}

// An operand for Reshape, if one that is known before the run gives these sizes.
std::optional<Shape> constant_shape(const Sizes& from, const Sizes& to) {
  Shape shape;
  for (const Size size : to) shape.push_back(size.is_known() ? size.value : -1);
  if (std::ranges::count(shape, 0) > 0) return {};
  // A size that is copied makes the runtime check the others, whereas -1 fits whatever it is given.
  for (size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) {
    if (!to[axis].is_known() && from[axis] == to[axis]) shape[axis] = 0;
  }
  const auto open = std::ranges::count(shape, -1);
  // Beside a copied size that is 0, a runtime cannot work one out.
  return open == 0 || (open == 1 && std::ranges::count(shape, 0) == 0) ? std::optional(shape) : std::nullopt;
}

// Whether it is made of constants and of tensors' sizes alone, and so is not for a caller to get wrong.
bool follows_from_sizes(Value shape) {
  std::set<const ir::Node*> seen;
  for (ir::Values pending{shape}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (next.constant() || next.node->kind() == Kind::ShapeOf || !seen.insert(next.node).second) continue;
    if (next.node->inputs.empty()) return false;
    pending.insert(pending.end(), next.node->inputs.begin(), next.node->inputs.end());
  }
  return true;
}

Port squeeze_and_unsqueeze(Emitter& emit, Port x, const Sizes& from, const Sizes& to) {
  Shape dropped, added;
  for (int64_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && j < to.size() && from[i] == to[j]) {
      ++i, ++j;
    } else if (i < from.size() && from[i] == Size{1}) {
      dropped.push_back(i++);
    } else {
      added.push_back(j++);
    }
  }
  if (const auto shape = constant_shape(from, to); shape && !dropped.empty() && !added.empty())
    return emit("Reshape", {x, emit.integers(*shape)});
  if (!dropped.empty()) x = emit("Squeeze", {x, emit.integers(dropped)});
  return added.empty() ? x : emit("Unsqueeze", {x, emit.integers(added)});
}

Port reshape_at_run_time(Emitter& emit, Port x, Port shape) {
  if (emit.opset() >= kAllowZeroOpset) return emit("Reshape", {x, shape}, {{"allowzero", 1}});
  // A size of 0 would mean "as before".
  const Port is_empty = emit("Equal", {emit("Size", {x}), emit.integer(0)});
  return emit.branch(
      is_empty,
      [&] { return Ports{emit("Expand", {emit.scalar(x.dtype, 0), emit("Max", {shape, emit.integer(0)})})}; },
      [&] { return Ports{emit("Reshape", {x, shape})}; })[0];
}

// The axes that are not of size 1 in the order in which they lie, each by its place among those.
Order long_axes_as_held(const Sizes& dims, const Order& order) {
  Order places;
  for (const int axis : order) {
    if (dims[axis] != Size{1})
      places.push_back(axis - static_cast<int>(std::count(dims.begin(), dims.begin() + axis, Size{1})));
  }
  return places;
}

void reshape(Translator& translator, const ir::Node& node) {
  const Value x = node.inputs[0], y = node.result();
  const Sizes &from = translator.dims(x), &to = translator.dims(y);
  const Order held = translator.order_of(x);
  // A 1-D convolution is a 2-D one between two such reshapes, and stays channels-first.
  if (without_ones(from) == without_ones(to) && !std::ranges::is_sorted(held)) {
    for (const Order& order : {channels_first(y.rank()), natural_order(y.rank())}) {
      if (long_axes_as_held(from, held) != long_axes_as_held(to, order)) continue;
      const Port same =
          translator.change_unit_axes(translator.get(x, held), permuted(from, held), permuted(to, order));
      return translator.set(y, same, order);
    }
  }
  // Axes of size 1 may lie anywhere.
  const bool is_in_order = std::ranges::is_sorted(long_axes_as_held(from, held));
  if (is_in_order && !std::ranges::is_sorted(held) && y.rank() == 1 &&
      known_elements(node.inputs[1])[0] == -1)
    return translator.set(
        y, translator.emit("Reshape", {translator.get(x, held), translator.emit.integers({-1})}));
  const Port source = translator.get(x);
  if (const Port same = translator.change_unit_axes(source, from, to)) return translator.set(y, same);
  const std::optional<Shape> shape =
      follows_from_sizes(node.inputs[1]) ? constant_shape(from, to) : std::nullopt;
  translator.set(y, shape ? translator.emit("Reshape", {source, translator.emit.integers(*shape)})
                          : reshape_at_run_time(translator.emit, source, translator.get(node.inputs[1])));
}

bool is_evidently_inside(std::optional<int64_t> start, int64_t size, int64_t step, int64_t limit) {
  if (size == 0) return true;
  if (!start || size == kUnknown) return false;
  const int64_t last = *start + (size - 1) * step;
  return std::min(*start, last) >= 0 && std::max(*start, last) < limit;
}

// ONNX's Slice counts a negative start from the end, and crops what lies outside.
void expect_slice_inside(Emitter& emit, Port result, const Shape& axes, Port starts, Port sizes) {
  const Port is_whole = emit("Equal", {emit.pick(emit("Shape", {result}), axes), sizes});
  const Port starts_inside = emit("GreaterOrEqual", {emit("Mul", {starts, sizes}), emit.integer(0)});
  emit.expect(emit("And", {is_whole, starts_inside}), 1, "the slice lies outside the tensor");
}

void slice(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Value x = node.inputs[0];
  const Order order = translator.order_of(x);
  const Shape& all_steps = node.op.get<ir::Slice>().steps;
  const auto known_starts = ir::known_elements(node.inputs[1]);
  Shape cut, places, steps, known_ends;
  bool is_inside = true;
  for (int place = 0; place < order.size(); ++place) {
    const int axis = order[place];
    const std::optional<int64_t> start = known_starts[axis];
    const int64_t size = node.types[0].shape[axis], step = all_steps[axis];
    if (step == 1 && start == 0 && translator.dims(node.result())[axis] == translator.dims(x)[axis]) continue;
    cut.push_back(axis);
    places.push_back(place);
    steps.push_back(step);
    is_inside &= is_evidently_inside(start, size, step, x.dim(axis));
    // An end of -1 would count from the back.
    if (start && size != kUnknown)
      known_ends.push_back(*start + size * step < 0 ? INT64_MIN : *start + size * step);
  }
  if (cut.empty()) return translator.set(node.result(), translator.get(x, order), order);

  const Port starts = translator.pick(node.inputs[1], cut);
  Port ends = emit.integers(known_ends);
  if (known_ends.size() < cut.size()) {
    const Port sizes = translator.pick(node.inputs[2], cut);
    const bool has_steps = std::ranges::count(steps, 1) < std::ssize(steps);
    ends = emit("Add", {starts, has_steps ? emit("Mul", {sizes, emit.integers(steps)}) : sizes});
    if (std::ranges::min(steps) < 0) {
      const Port zero = emit.integer(0);
      const Port runs_off = emit("And", {emit("Less", {ends, zero}), emit("Greater", {sizes, zero})});
      ends = emit("Where", {runs_off, emit.integer(INT64_MIN), ends});
    }
  }
  const Ports inputs = {translator.get(x, order), starts, ends, emit.integers(places), emit.integers(steps)};
  const Port result = emit("Slice", inputs);
  if (!is_inside) expect_slice_inside(emit, result, places, starts, translator.pick(node.inputs[2], cut));
  translator.set(node.result(), result, order);
}

// ONNX's Expand also stretches a size of 1 in the shape to that of the tensor.
Port broadcast(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Port shape = translator.get(node.inputs[1]);
  // ONNX Runtime takes a known stretch from 1 to 0 for none at all.
  if (std::ranges::count(node.types[0].shape, 0) > 0)
    return emit("Expand", {emit.scalar(node.types[0].dtype, 0), shape});
  const Port result = emit("Expand", {translator.get(node.inputs[0]), shape});
  const Sizes &from = translator.dims(node.inputs[0]), &to = translator.dims(node.result());
  const auto fits = [](Size size, Size wanted) {
    return size == Size{1} || size == wanted || (wanted.is_known() && wanted.value != 1);
  };
  if (!std::equal(from.rbegin(), from.rend(), to.rbegin(), fits))
    emit.expect(emit("Equal", {emit("Shape", {result}), shape}), 1,
                "the tensor does not broadcast to the shape");
  return result;
}

void concat(Translator& translator, const ir::Node& node) {
  Order order = natural_order(node.types[0].rank());
  for (const Value part : node.inputs) {
    if (std::ranges::is_sorted(order)) order = translator.order_of(part);
  }
  Ports parts;
  for (const Value part : node.inputs) parts.push_back(translator.get(part, order));
  const int axis = inverse(order)[node.op.get<ir::Concat>().axis];
  translator.set(node.result(), translator.emit("Concat", parts, {{"axis", axis}}), order);
}

void pad(Translator& translator, const ir::Node& node) {
  const Order order = translator.order_of(node.inputs[0]);
  Shape positions;
  for (const int side : {0, 1}) {
    for (const int axis : order) positions.push_back(2 * axis + side);
  }
  const Port x = translator.get(node.inputs[0], order), pads = translator.pick(node.inputs[1], positions);
  const Port padded = node.op.get<ir::Pad>().mode == ir::Pad::Mode::Reflect
                          ? translator.emit("Pad", {x, pads}, {{"mode", "reflect"}})
                          : translator.emit("Pad", {x, pads, translator.get(node.inputs[2])});
  translator.set(node.result(), padded, order);
}

Port shape_of(Translator& translator, Value x) {
  const Order order = translator.order_of(x);
  const Port shape = translator.emit("Shape", {translator.get(x, order)});
  return std::ranges::is_sorted(order) ? shape : translator.emit.pick(shape, to_shape(inverse(order)));
}

// The order that remains when some axes, which are ascending, are taken away.
Order without_axes(const Order& order, const std::vector<int>& axes) {
  Order rest;
  for (const int axis : order) {
    const auto after = std::ranges::lower_bound(axes, axis);
    if (after == axes.end() || *after != axis) rest.push_back(axis - static_cast<int>(after - axes.begin()));
  }
  return rest;
}

Port reduction(Emitter& emit, std::string_view op, Port x, const Shape& axes, bool keep_dims) {
  const Attribute keep = {"keepdims", keep_dims ? 1 : 0};
  if (op == "ReduceSum" || emit.opset() >= kAxesAsInputOpset)
    return emit(op, {x, emit.integers(axes)}, {keep});
  return emit(op, {x}, {{"axes", axes}, keep});
}

void reduce(Translator& translator, const ir::Node& node) {
  constexpr const char* kOps[] = {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax", "ReduceMean"};
  Emitter& emit = translator.emit;
  const auto& op = node.op.get<ir::Reduce>();
  const Order order = translator.order_of(node.inputs[0]);
  const Port x = translator.get(node.inputs[0], order);
  Shape axes = to_shape(permuted(inverse(order), op.axes));
  std::ranges::sort(axes);

  Port y;
  if (op.fn == ReduceFn::Mean && order == channels_first(4) && axes == Shape{2, 3} && x.dtype != DType::F64) {
    y = emit("GlobalAveragePool", {x});
    const Sizes& dims = translator.dims(node.inputs[0]);
    if (!op.keep_dims) y = translator.change_unit_axes(y, {dims[0], dims[3], {1}, {1}}, {dims[0], dims[3]});
  } else if (op.fn == ReduceFn::Sum && x.dtype == DType::I32) {
    // The cast wraps around as TensorFlow's sum does.
    y = emit.cast(reduction(emit, "ReduceSum", emit.cast(x, DType::I64), axes, op.keep_dims), x.dtype);
  } else {
    y = reduction(emit, kOps[static_cast<int>(op.fn)], x, axes, op.keep_dims);
  }
  // ONNX does not say that these let a NaN through, and runtimes do not.
  if ((op.fn == ReduceFn::Min || op.fn == ReduceFn::Max) && is_float(x.dtype)) {
    const Port marks = emit.cast(emit("IsNaN", {x}), DType::U8);
    const Port has_nan = emit.cast(reduction(emit, "ReduceMax", marks, axes, op.keep_dims), DType::Bool);
    y = emit("Where", {has_nan, emit.scalar(x.dtype, NAN), y});
  }
  translator.set(node.result(), y, op.keep_dims ? order : without_axes(order, op.axes));
}

void arg_reduce(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const auto& op = node.op.get<ir::ArgReduce>();
  const Order order = translator.order_of(node.inputs[0]);
  Port x = translator.get(node.inputs[0], order);
  // In TensorFlow a NaN never wins.
  if (is_float(x.dtype))
    x = emit("Where", {emit("IsNaN", {x}), emit.scalar(x.dtype, op.largest ? -INFINITY : INFINITY), x});
  const Port y =
      emit(op.largest ? "ArgMax" : "ArgMin", {x}, {{"axis", inverse(order)[op.axis]}, {"keepdims", 0}});
  translator.set(node.result(), y, without_axes(order, {op.axis}));
}

void gather(Translator& translator, const ir::Node& node) {
  const Value x = node.inputs[0], positions = node.inputs[1];
  const int axis = node.op.get<ir::Gather>().axis;
  const Order order =
      positions.rank() <= 1 && x.dtype() != DType::String ? translator.order_of(x) : natural_order(x.rank());
  const Port y = translator.emit("Gather", {translator.get(x, order), translator.get(positions)},
                                 {{"axis", inverse(order)[axis]}});
  translator.set(node.result(), y,
                 positions.rank() == 1   ? order
                 : positions.rank() == 0 ? without_axes(order, {axis})
                                         : Order());
}

// Rewriting has left only the rows of a matrix, with updates[n, width] and positions[n, 1]. Runtimes apply
// ScatterElements in order, whereas ScatterND lets two updates of one row race.
Port scatter(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  Attributes attributes = {{"axis", 0}};
  if (const std::optional<ir::BinaryFn> fn = node.op.get<ir::Scatter>().combine) {
    translator.require_opset(scatter_opset(*fn));
    attributes.emplace_back("reduction", std::string(name_of(*fn)).c_str());
  }
  const Port updates = translator.get(node.inputs[2]);
  const Port positions = emit("Expand", {translator.get(node.inputs[1]), emit("Shape", {updates})});
  return emit("ScatterElements", {translator.get(node.inputs[0]), positions, updates}, attributes);
}

// The ops that want their operands in the natural order.
Ports in_natural_order(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Port x = translator.get(node.inputs[0]);
  const Port position = {.dtype = DType::I64};
  switch (node.kind()) {
    case Kind::Iota: return {emit("Range", {emit.integer(0), x, emit.integer(1)})};
    case Kind::Broadcast: return {broadcast(translator, node)};
    case Kind::GatherNd:
      return {emit("GatherND", {x, emit.cast(translator.get(node.inputs[1]), DType::I64)})};
    case Kind::Scatter: return {scatter(translator, node)};
    case Kind::Cumulative: {
      const auto& op = node.op.get<ir::Cumulative>();
      return {
          emit("CumSum", {x, emit.integer(op.axis)}, {{"exclusive", op.exclusive}, {"reverse", op.reverse}})};
    }
    case Kind::Sort: {
      const Attribute largest = {"largest", node.op.get<ir::Sort>().descending};
      return emit.add("TopK", {x, translator.pick(node.inputs[1], {0})}, {largest}, {x, position});
    }
    case Kind::Unique: {
      Attributes attributes = {{"sorted", 0}};
      if (node.inputs[0].rank() > 1) attributes.emplace_back("axis", 0);
      const Ports all = emit.add("Unique", {x}, attributes, {x, position, position});
      return {all[1], all[2]};
    }
    default: unsupported("ONNX has no {}", name_of(node.kind()));
  }
}

}  // namespace

Port Translator::change_unit_axes(Port x, Sizes from, const Sizes& to) {
  if (without_ones(from) != without_ones(to)) return {};
  // Two values may share a port, and yet have other symbols for its sizes.
  const auto earlier = unchanged_.find(x.id);
  if (earlier != unchanged_.end() && without_ones(earlier->second.second) == without_ones(to))
    std::tie(x, from) = earlier->second;
  const Port y = squeeze_and_unsqueeze(emit, x, from, to);
  unchanged_.insert({y.id, {x, from}});
  return y;
}

void translate_movement(Translator& translator, const ir::Node& node) {
  const Value x = node.inputs[0];
  switch (node.kind()) {
    case Kind::ShapeOf: return translator.set(node.result(), shape_of(translator, x));
    case Kind::Reshape: return reshape(translator, node);
    case Kind::Slice: return slice(translator, node);
    case Kind::Concat: return concat(translator, node);
    case Kind::Pad: return pad(translator, node);
    case Kind::Gather: return gather(translator, node);
    case Kind::Reduce: return reduce(translator, node);
    case Kind::Transpose: {
      const Order held = translator.order_of(x);
      const Order order = permuted(inverse(node.op.get<ir::Transpose>().permutation), held);
      return translator.set(node.result(), translator.get(x, held), order);
    }
    case Kind::NonZero:
      return translator.set(node.result(), translator.emit("NonZero", {translator.get(x)}), {1, 0});
    case Kind::ArgReduce: return arg_reduce(translator, node);
    default:
      for (int i = 0; const Port result : in_natural_order(translator, node))
        translator.set(node.result(i++), result);
  }
}

}  // namespace thaw::onnx
