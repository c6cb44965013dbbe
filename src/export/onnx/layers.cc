// Products, convolutions, pooling and resizing. Biases and batch norms are folded into the weights here.

#include "base/error.h"
#include "export/onnx/channel_map.h"
#include "export/onnx/translator.h"
#include "export/rewrite/rewrites.h"
#include "ir/build.h"
#include "ir/composites.h"

namespace thaw::onnx {
namespace {

using ir::BinaryFn;
using ir::Kind;

void matmul(Translator& translator, const ir::Node& node) {
  const auto& op = node.op.get<ir::MatMul>();
  const Value a = node.inputs[0], b = node.inputs[1], y = node.result();
  const auto order_for = [](Value x, bool is_transposed) {
    Order order = natural_order(x.rank());
    if (is_transposed) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
    return order;
  };
  const ChannelMap map(translator, y, y.rank() == 2 ? translator.sole_reader(y) : nullptr,
                       op.transpose_b ? nullptr : b.constant());
  Port product;
  if (y.rank() == 2 && is_float(y.dtype()) && (map.shifts() || op.transpose_a || op.transpose_b)) {
    Ports inputs = {translator.get(a), map.scaled(translator, b, natural_order(2))};
    if (map.shifts()) inputs.push_back(translator.emit.constant(map.shift()));
    product = translator.emit("Gemm", inputs, {{"transA", op.transpose_a}, {"transB", op.transpose_b}});
  } else {
    const Port left = translator.get(a, order_for(a, op.transpose_a));
    product = translator.emit("MatMul", {left, map.scaled(translator, b, order_for(b, op.transpose_b))});
  }
  translator.set(y, product);
  map.set_results(translator, product, {});
}

// From [spatial..., in, out] to [out, in, spatial...].
Order filter_order(int rank) {
  Order order = {rank - 1, rank - 2};
  for (int axis = 0; axis < rank - 2; ++axis) order.push_back(axis);
  return order;
}

Shape kernel_of(Value filter) { return {filter.shape().begin(), filter.shape().end() - 2}; }

Attributes window_attributes(const ir::Window& window, const Shape& input, const Shape& kernel) {
  Attributes attributes = {{"strides", window.strides}};
  if (is_static(kernel)) attributes.emplace_back("kernel_shape", kernel);
  if (const std::optional<Shape> pads = fixed_padding(window, input, kernel)) {
    attributes.emplace_back("pads", *pads);
  } else {
    attributes.emplace_back("auto_pad", "SAME_UPPER");
  }
  return attributes;
}

void convolve(Translator& translator, const ir::Node& node) {
  const auto& op = node.op.get<ir::Conv>();
  const Value x = node.inputs[0], filter = node.inputs[1], y = node.result();
  const Order order = channels_first(y.rank());
  const ChannelMap map(translator, y, translator.sole_reader(y), filter.constant());
  Ports inputs = {translator.get(x, order), map.scaled(translator, filter, filter_order(y.rank()))};
  if (map.shifts()) inputs.push_back(translator.emit.constant(map.shift()));
  Attributes attributes = window_attributes(op.window, x.shape(), kernel_of(filter));
  attributes.insert(attributes.end(), {{"dilations", op.window.dilations}, {"group", op.groups}});
  const Port result = translator.emit("Conv", inputs, attributes);
  translator.set(y, result, order);
  map.set_results(translator, result, order);
}

// The requested size says how much of the full gradient to cut off, or how many zeros to add at its end.
void convolve_transposed(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const ir::Conv& op = node.op.get<ir::ConvTranspose>().forward;
  const ir::Window& window = op.window;
  const Value dy = node.inputs[0], filter = node.inputs[1], x = node.result();
  const Order order = channels_first(x.rank());
  const Shape kernel = kernel_of(filter);
  const int axes = x.rank() - 2;
  Ports inputs = {translator.get(dy, order), translator.get(filter, filter_order(x.rank()))};
  Attributes attributes = {
      {"strides", window.strides}, {"dilations", window.dilations}, {"group", op.groups}};

  if (is_static(kernel) && is_static(std::span(x.shape()).subspan(1, axes))) {
    Shape pads(2 * kernel.size()), extra(axes);
    for (int axis = 0; axis < axes; ++axis) {
      const auto [count, before] = window.extent(axis, x.dim(axis + 1), kernel[axis]);
      const int64_t full =
          (count - 1) * window.strides[axis] + (kernel[axis] - 1) * window.dilations[axis] + 1;
      const int64_t after = full - before - x.dim(axis + 1);
      pads[axis] = before;
      (after >= 0 ? pads[axes + axis] : extra[axis]) = std::abs(after);
    }
    attributes.insert(attributes.end(),
                      {{"kernel_shape", kernel}, {"pads", pads}, {"output_padding", extra}});
    const ChannelMap map(translator, x, translator.sole_reader(x),
                         op.groups == 1 ? filter.constant() : nullptr, axes);
    if (map.scales()) inputs[1] = map.scaled(translator, filter, filter_order(x.rank()));
    if (map.shifts()) inputs.push_back(emit.constant(map.shift()));
    const Port result = emit("ConvTranspose", inputs, attributes);
    translator.set(x, result, order);
    return map.set_results(translator, result, order);
  }

  const Port full = emit("ConvTranspose", inputs, attributes);
  const Shape spatial(order.begin() + 2, order.end());
  Shape places = spatial;
  for (int64_t& place : places) ++place;
  const Port wanted = translator.pick(node.inputs[2], spatial);
  const Port excess = emit("Sub", {emit.pick(emit("Shape", {full}), places), wanted});
  const Port before = window.same ? emit("Div", {emit("Max", {excess, emit.integer(0)}), emit.integer(2)})
                                  : emit.integers(window.pad_before);
  const Port missing = emit("Max", {emit("Sub", {before, excess}), emit.integer(0)});
  const Port padded = emit("Pad", {full, emit.join({emit.integers(Shape(axes + 4)), missing})});
  translator.set(x, emit("Slice", {padded, before, emit("Add", {before, wanted}), emit.integers(places)}),
                 order);
}

void pool(Translator& translator, const ir::Node& node) {
  const auto& op = node.op.get<ir::Pool>();
  const Value x = node.inputs[0];
  const Order order = channels_first(x.rank());
  const Port y =
      translator.emit(op.fn == ir::ReduceFn::Max ? "MaxPool" : "AveragePool", {translator.get(x, order)},
                      window_attributes(op.window, x.shape(), op.size));
  translator.set(node.result(), y, order);
}

// Rewriting has left Nearest only where it repeats each pixel a whole number of times.
void resample(Translator& translator, const ir::Node& node) {
  constexpr const char* kGrids[] = {"asymmetric", "align_corners", "half_pixel"};
  Emitter& emit = translator.emit;
  const auto& op = node.op.get<ir::Resample>();
  const Value x = node.inputs[0], y = node.result();
  const Order order = channels_first(4);
  Ports inputs = {translator.get(x, order), {}};
  std::vector<float> factors = {1, 1};
  for (const int axis : {1, 2}) {
    if (x.dim(axis) > 0 && y.dim(axis) > 0 && y.dim(axis) % x.dim(axis) == 0)
      factors.push_back(static_cast<float>(y.dim(axis)) / static_cast<float>(x.dim(axis)));
  }
  if (factors.size() == 4) {
    inputs.push_back(emit.constant(Tensor::vector(factors)));
  } else {
    const Port kept = emit.pick(emit("Shape", {inputs[0]}), {0, 1});
    inputs.insert(inputs.end(), {{}, emit.join({kept, translator.get(node.inputs[1])})});
  }
  const Attributes attributes =
      op.method == ir::Resample::Method::Nearest
          ? Attributes{{"mode", "nearest"},
                       {"nearest_mode", "floor"},
                       {"coordinate_transformation_mode", kGrids[0]}}
          : Attributes{{"mode", "linear"},
                       {"coordinate_transformation_mode", kGrids[static_cast<int>(op.grid)]}};
  translator.set(y, emit("Resize", inputs, attributes), order);
}

void softmax(Translator& translator, const ir::Node& node) {
  const Order order = translator.order_of(node.inputs[0]);
  const Port y = translator.emit(is_composite(node, ir::CompositeFn::Softmax) ? "Softmax" : "LogSoftmax",
                                 {translator.get(node.inputs[0], order)}, {{"axis", inverse(order).back()}});
  translator.set(node.result(), y, order);
}

}  // namespace

// Where no convolution comes before it. Runtimes keep their blocked layouts across this op, but not across
// a Mul and an Add.
bool translate_normalization(Translator& translator, const ir::Node& node) {
  for (const auto& [x, factors] : operands_of(node.result(), BinaryFn::Mul)) {
    const Order order = channels_first(x.rank());
    if (x.rank() < 3 || translator.order_of(x) != order || x.dtype() != DType::F32 || !factors.constant())
      continue;
    if (factors.constant()->size() == 1 || x.dim(-1) <= 0) continue;
    const Tensor ones = Tensor::vector(std::vector(x.dim(-1), 1.0F));
    const ChannelMap map(translator, x, &node, &ones);
    if (!map.shifts()) continue;
    Emitter& emit = translator.emit;
    const Ports inputs = {translator.get(x, order), emit.constant(map.scale()), emit.constant(map.shift()),
                          emit.constant(Tensor::zeros(DType::F32, ones.shape())), emit.constant(ones)};
    map.set_results(translator, emit("BatchNormalization", inputs, {{"epsilon", 0.0f}}), order);
    return true;
  }
  return false;
}

void translate_layer(Translator& translator, const ir::Node& node) {
  switch (node.kind()) {
    case Kind::MatMul: return matmul(translator, node);
    case Kind::Conv: return convolve(translator, node);
    case Kind::ConvTranspose: return convolve_transposed(translator, node);
    case Kind::Pool: return pool(translator, node);
    case Kind::Resample: return resample(translator, node);
    case Kind::Composite: return softmax(translator, node);
    case Kind::Dilate: unsupported("the size of its filter is not known before the run");
    default: unsupported("ONNX has no operator for this gradient");
  }
}

}  // namespace thaw::onnx
