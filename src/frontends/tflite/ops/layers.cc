// Convolutions, dense layers and embeddings, in float32, in integers, and with dynamic range.

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tflite/integers.h"
#include "frontends/tflite/ops/window.h"
#include "frontends/tflite/products.h"

namespace thaw::tflite {
namespace {

using namespace ir;

struct Layer {
  Product product;
  Value x;
  Weights weights;
  DynamicRange dynamic_range;
  Rounding rounding = Rounding::Twice;
  int x_input = 0;
  int bias_input = 2;
};

Value integer_layer(const OpNode& node, const Layer& layer) {
  const Grid in = node.grid(layer.x_input), out = node.result_grid();
  const Weights& weights = layer.weights;
  if (weights.scales.empty()) fail("the input is quantised, but the weights have no scale, or one of zero");
  const Value weight_zero = scalar(weights.values.dtype(), static_cast<double>(weights.zero));
  const Value bias = node.has(layer.bias_input) ? node[layer.bias_input] : Value();
  if (bias && !is_integer(bias.dtype())) fail("the input is quantised, but the bias is not");

  std::vector<double> factors;
  for (const float scale : weights.scales) factors.push_back(double{in.scale} * scale / out.scale);
  // LiteRT sums 16-bit activations in 64 bits unless the bias shows that 32 will do.
  const bool is_wide = size_of(in.dtype) == 2 && !(bias && bias.dtype() == DType::I32);
  const Rounding rounding = is_wide && layer.rounding == Rounding::Twice ? Rounding::Short : layer.rounding;
  return quantized_layer(layer.product, layer.x, in.zero_point(), weights.values, weight_zero,
                         bias ? flatten(bias) : index(0), onto_result_grid(node, factors, rounding));
}

Value apply_layer(const OpNode& node, const Layer& layer) {
  if (is_integer(layer.x.dtype()) && node.info(layer.x_input).is_quantized())
    return integer_layer(node, layer);
  const Value y = real_product(layer.product, layer.x, layer.weights, layer.dynamic_range);
  return activate(node, node.has(layer.bias_input)
                            ? y + cast(flatten(real_input(node, layer.bias_input)), y.dtype())
                            : y);
}

Values lower_convolution(const OpNode& node) {
  const bool is_depthwise = node.op() == "DEPTHWISE_CONV_2D";
  const Value x = tf::with_rank(node[0], 4, "the input");
  const Weights filter =
      is_depthwise ? weights_of(node, 1, {1, 2, 0, 3}, 3) : weights_of(node, 1, {1, 2, 3, 0}, 0);
  const int64_t groups = node.known_size(x, 3) / std::max<int64_t>(node.known_size(filter.values, 2), 1);
  if (groups == 0) fail("the filter reads more channels than the input has");
  const bool has_one_scale =
      std::ranges::adjacent_find(filter.scales, std::not_equal_to()) == filter.scales.end();
  return {apply_layer(node, {.product = {Conv{window_of(node, "hw"), groups}, {0, 1, 2}},
                             .x = x,
                             .weights = filter,
                             .dynamic_range = {3, is_depthwise || groups > 1 || !has_one_scale}})};
}

Value transposed_convolution(const OpNode& node, int x_input, int bias_input, Value shape) {
  const Value x = tf::with_rank(node[x_input], 4, "the input");
  return apply_layer(node, {.product = {ConvTranspose{{window_of(node, "hw")}}, {0, 1, 3}, {shape}},
                            .x = x,
                            .weights = weights_of(node, 1, {1, 2, 0, 3}, 0),
                            .dynamic_range = {3, true},
                            .x_input = x_input,
                            .bias_input = bias_input});
}

Values lower_transposed_convolution(const OpNode& node) {
  return {transposed_convolution(node, 2, 3, make_shape({node[0]}))};
}

// MediaPipe's has no operand for the result's shape.
Values lower_mediapipe_convolution(const OpNode& node) {
  const Window window = window_of(node, "hw");
  Values sizes = {size_of(node[0], 0)};
  for (const int axis : {1, 2}) {
    const Value stride = index(window.strides[axis - 1]), size = size_of(node[0], axis);
    sizes.push_back(window.same ? size * stride : (size - 1) * stride + size_of(node[1], axis));
  }
  sizes.push_back(size_of(node[1], 0));
  return {transposed_convolution(node, 0, 2, make_shape(sizes))};
}

Values lower_convolution_3d(const OpNode& node) {
  return {apply_layer(node, {{Conv{window_of(node, "dhw")}}, node[0], {node[1]}})};
}

Values lower_transposed_convolution_3d(const OpNode& node) {
  const Product product{ConvTranspose{{window_of(node, "dhw")}}, {}, {make_shape({node[0]})}};
  return {apply_layer(
      node, {.product = product, .x = node[2], .weights = {node[1]}, .x_input = 2, .bias_input = 3})};
}

Values lower_fully_connected(const OpNode& node) {
  if (node.integer("weights_format") != 0) unsupported("shuffled weights are not supported");
  const Weights weights = weights_of(node, 1, {1, 0}, 0);
  const Value depth = size_of(weights.values, 0);
  Value x = tf::with_rank_at_least(node[0], 1, "the input");
  const bool keeps_axes = node.flag("keep_dims"),
             is_matrix = x.rank() == 2 && x.dim(1) == weights.values.dim(0);
  if (keeps_axes ? x.rank() == 1 : !is_matrix) x = reshape(x, make_shape({index(-1), depth}));
  const Value y = apply_layer(node, {.product = {MatMul{}, {0}},
                                     .x = x,
                                     .weights = weights,
                                     .dynamic_range = {1, node.flag("asymmetric")},
                                     .rounding = Rounding::Double});
  return {keeps_axes && node[0].rank() == 1 ? flatten(y) : y};
}

Values lower_batch_matmul(const OpNode& node) {
  const Value a = tf::with_rank_at_least(node[0], 2, "the left operand"),
              b = tf::with_rank_at_least(node[1], 2, "the right operand");
  const bool turns_a = node.flag("adj_x"), turns_b = node.flag("adj_y");
  const int channel_axis = b.rank() - (turns_b ? 2 : 1), summed_axis = b.rank() - (turns_b ? 1 : 2);
  const Weights weights = weights_of(node, 1, tf::axis_range(0, b.rank()), channel_axis);
  // Dynamic range goes by the rows of the left operand.
  const bool needs_rows = turns_a && !weights.scales.empty();
  return {apply_layer(node, {.product = {MatMul{turns_a && !needs_rows, turns_b}, {summed_axis}},
                             .x = needs_rows ? move_axis(a, -1, -2) : a,
                             .weights = weights,
                             .dynamic_range = {1, node.flag("asymmetric")}})};
}

Values lower_embedding(const OpNode& node) { return {gather(node[1], node[0])}; }

// Only the rows that are asked for become real numbers.
Values lower_quantized_embedding(const OpNode& node) {
  const Value rows = gather(node[1], tf::with_rank(node[0], 1, "the indices"));
  if (rows.dtype() == node.result_dtype()) return {rows};
  const Weights table = weights_of(node, 1, tf::axis_range(0, node[1].rank()), 0);
  if (table.scales.empty()) fail("the table is not quantised");
  const Value scales = constant(Tensor::vector(table.scales));
  return {cast(bitcast(rows, DType::I8), DType::F32) *
          (table.scales.size() == 1 ? scales : tf::align_left(gather(scales, node[0]), rows.rank()))};
}

constexpr OpEntry kLayerOps[] = {
    {"CONV_2D DEPTHWISE_CONV_2D", lower_convolution, lower_convolution},
    {"TRANSPOSE_CONV", lower_transposed_convolution, lower_transposed_convolution},
    {"Convolution2DTransposeBias", lower_mediapipe_convolution},
    {"CONV_3D", lower_convolution_3d},
    {"CONV_3D_TRANSPOSE", lower_transposed_convolution_3d},
    {"FULLY_CONNECTED", lower_fully_connected, lower_fully_connected},
    {"BATCH_MATMUL", lower_batch_matmul, lower_batch_matmul},
    {"EMBEDDING_LOOKUP", lower_embedding, lower_quantized_embedding},
};

}  // namespace

OpTable layer_ops() { return kLayerOps; }

}  // namespace thaw::tflite
