// Products and windows in TensorFlow's spelling. It has ops for two and three spatial axes, so a signal
// becomes an image of one row.

#include <cmath>

#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/from_core/translator.h"

namespace thaw::tf::from_core {
namespace {

bool are_all(const Shape& values, int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

class Windowed {
 public:
  Windowed(Translator& to, const ir::Window& window) : to_(to), window_(window) {}

  bool is_volume() const { return window_.strides.size() == 3; }
  bool has_padding() const {
    return !window_.same && !(are_all(window_.pad_before, 0) && are_all(window_.pad_after, 0));
  }

  Shape spatial(Shape values, int64_t of_row = 1) const {
    if (is_signal()) values.insert(values.begin(), of_row);
    return values;
  }

  // With a 1 for the batch and one for the channels.
  Attribute on_all_axes(const Shape& values) const {
    Shape all = spatial(values);
    all.insert(all.begin(), 1);
    all.push_back(1);
    return {.integers = all};
  }

  Shape paddings() const {
    const Shape before = spatial(window_.pad_before, 0), after = spatial(window_.pad_after, 0);
    Shape pairs(2 * before.size() + 4);
    for (size_t i = 0; i < before.size(); ++i) {
      pairs[2 * i + 2] = before[i];
      pairs[2 * i + 3] = after[i];
    }
    return pairs;
  }

  Attributes attributes() const {
    return {{"strides", on_all_axes(window_.strides)},
            {"padding", {.strings = {window_.same ? "SAME" : "VALID"}}}};
  }

  Wire with_row(const Wire& x, int axis) const {
    return is_signal() ? to_.add({"ExpandDims"}, {x, to_.scalar(DType::I32, axis)}) : x;
  }

  Wire image(const Wire& x, double fill) const {
    const Wire planar = with_row(x, 1);
    if (!has_padding()) return planar;
    const Shape pairs = paddings();
    return to_.add(
        {"PadV2", "T Tpaddings"},
        {planar, to_.constant(Tensor::of({std::ssize(pairs) / 2, 2}, pairs)), to_.scalar(x.dtype, fill)});
  }

  Wire without_row(const Wire& y) const {
    if (!is_signal()) return y;
    Attributes axes{{"squeeze_dims", integer_attribute(1)}};
    mark_as_list(axes, "squeeze_dims");
    return to_.add({"Squeeze"}, {y}, axes);
  }

 private:
  bool is_signal() const { return window_.strides.size() == 1; }

  Translator& to_;
  const ir::Window& window_;
};

Wire product(Translator& to, const ir::Node& node, const Wires& in) {
  const Attribute of_a = flag_attribute(node.op.get<ir::MatMul>().transpose_a),
                  of_b = flag_attribute(node.op.get<ir::MatMul>().transpose_b);
  if (node.types[0].rank() == 2)
    return to.add({"MatMul", "T", "product"}, in, {{"transpose_a", of_a}, {"transpose_b", of_b}});
  return to.add({"BatchMatMulV2"}, in, {{"adj_x", of_a}, {"adj_y", of_b}});
}

Wires convolution(Translator& to, const ir::Node& node, const Wires& in) {
  const auto& [window, groups] = node.op.get<ir::Conv>();
  const Windowed layer(to, window);
  const ir::Value filter = node.inputs[1];
  const Shape strides = layer.spatial(window.strides);
  // Any other case is a Conv2D in groups, which is slower.
  const bool is_depthwise = groups > 1 && filter.type().is_static() && filter.dim(-2) == 1 &&
                            !layer.is_volume() && are_all(window.dilations, 1) && strides[0] == strides[1];
  Attributes attributes = layer.attributes();
  attributes["dilations"] = layer.on_all_axes(window.dilations);
  const Wire x = layer.image(in[0], 0);
  if (is_depthwise) {
    Shape shape = layer.spatial({filter.shape().begin(), filter.shape().end() - 2});
    shape.insert(shape.end(), {groups, filter.dim(-1) / groups});
    const Wire by_channel = to.add({"Reshape", "T Tshape"}, {in[1], to.integers(shape)});
    return {layer.without_row(to.add({"DepthwiseConv2dNative"}, {x, by_channel}, attributes))};
  }
  if (layer.is_volume() && groups > 1) return {};
  return {layer.without_row(
      to.add({layer.is_volume() ? "Conv3D" : "Conv2D"}, {x, layer.with_row(in[1], 0)}, attributes))};
}

Wires transposed_convolution(Translator& to, const ir::Node& node, const Wires& in) {
  const auto& [window, groups] = node.op.get<ir::ConvTranspose>().forward;
  if (groups > 1 || window.strides.size() != 2) return {};
  const Windowed layer(to, window);
  Attributes attributes = layer.attributes();
  attributes["dilations"] = layer.on_all_axes(window.dilations);
  if (layer.has_padding()) {
    attributes["padding"] = {.strings = {"EXPLICIT"}};
    attributes["explicit_paddings"] = {.integers = layer.paddings()};
  }
  return {to.add({"Conv2DBackpropInput", "- T"}, {to.cast(in[2], DType::I32), in[1], in[0]}, attributes)};
}

Wires pool(Translator& to, const ir::Node& node, const Wires& in) {
  const auto& [fn, size, window] = node.op.get<ir::Pool>();
  const Windowed layer(to, window);
  const bool is_max = fn == ir::ReduceFn::Max;
  if (fn == ir::ReduceFn::Sum || !are_all(window.dilations, 1) || (!is_max && layer.has_padding())) return {};
  Attributes attributes = layer.attributes();
  attributes["ksize"] = layer.on_all_axes(size);
  const std::string op = std::string(is_max ? "MaxPool" : "AvgPool") + (layer.is_volume() ? "3D" : "");
  return {layer.without_row(to.add({op}, {layer.image(in[0], -INFINITY)}, attributes))};
}

Wire resize(Translator& to, const ir::Resample& op, const Wires& in) {
  using Grid = ir::Resample::Grid;
  const bool is_linear = op.method == ir::Resample::Method::Linear;
  return to.add({is_linear ? "ResizeBilinear" : "ResizeNearestNeighbor", "T", "resized_images"},
                {in[0], to.cast(in[1], DType::I32)},
                {{"align_corners", flag_attribute(op.grid == Grid::AlignCorners)},
                 {"half_pixel_centers", flag_attribute(op.grid == Grid::HalfPixel)}});
}

}  // namespace

Wires translate_layer(Translator& to, const ir::Node& node, const Wires& in) {
  switch (node.kind()) {
    case ir::Kind::MatMul: return {product(to, node, in)};
    case ir::Kind::Conv: return convolution(to, node, in);
    case ir::Kind::ConvTranspose: return transposed_convolution(to, node, in);
    case ir::Kind::Pool: return pool(to, node, in);
    case ir::Kind::Resample: return {resize(to, node.op.get<ir::Resample>(), in)};
    default: return {};
  }
}

}  // namespace thaw::tf::from_core
