// Activations, biases, normalisation and losses.

#include "frontends/tensorflow/ops/layers.h"

#include <numbers>

#include "frontends/tensorflow/ops/operands.h"
#include "ir/composites.h"

namespace thaw::tf {
namespace {

using namespace ir;

constexpr double kSeluScale = 1.0507009873554804934193349852946;
constexpr double kSeluScaleAlpha = 1.7580993408473768599402175208123;
constexpr float kBatchNormEpsilon = 1e-4F;

// Each neighbour costs LRN one addition in the graph.
constexpr int64_t kMaxLrnRadius = 4096;

Values lower_activation(const OpNode& node) {
  return {activate(node.op(), node[0], node.real("alpha", 0.2F))};
}

Values lower_activation_grad(const OpNode& node) {
  const std::string& op = node.op();
  const Value dy = node[0];
  const Value x = node[1];  // For Elu and Selu, the forward result.
  require_same_shape(dy, x, "the gradient and the features");
  if (op == "ReluGrad") return {dy * cast(x > 0, dy.dtype())};
  if (op == "Relu6Grad") return {dy * cast((x > 0) & (x < 6), dy.dtype())};
  if (op == "LeakyReluGrad") return {select(x > 0, dy, dy * node.real("alpha", 0.2F))};
  if (op == "EluGrad") return {select(x < 0, dy * (x + 1), dy)};
  if (op == "SeluGrad") return {dy * where(x < 0, x + kSeluScaleAlpha, kSeluScale)};
  if (op == "SoftplusGrad") return {dy * sigmoid(x)};
  const Value denominator = abs(x) + 1;
  return {dy / (denominator * denominator)};
}

Values lower_softmax(const OpNode& node) {
  const Value logits = with_rank_at_least(node[0], 1, "the logits");
  return {node.op() == "Softmax" ? softmax(logits) : log_softmax(logits)};
}

Values lower_cross_entropy(const OpNode& node) {
  const Value shape = shape_of(with_rank(node[0] + node[1], 2, "the logits and labels together"));
  const Value logits = broadcast(widen(node[0]), shape);
  const Value labels = widen(node[1]);
  const Value loss = -reduce(ReduceFn::Sum, labels * log_softmax(logits), {1});
  return {cast(loss, node[0].dtype()), cast(softmax(logits) - labels, node[0].dtype())};
}

Values lower_sparse_cross_entropy(const OpNode& node) {
  const Value logits = widen(with_rank(node[0], 2, "the logits"));
  const Value labels = cast(with_rank(node[1], 1, "the labels"), DType::I64);
  require_same_size(logits, 0, labels, 0, "the numbers of logit rows and labels");
  const Value one_hot = cast(equal(expand_dims(labels, 1), iota(size_of(logits, 1))), logits.dtype());
  const Value loss = -gather(log_softmax(logits), labels, 1, 1);
  return {cast(loss, node[0].dtype()), cast(softmax(logits) - one_hot, node[0].dtype())};
}

Values lower_l2_loss(const OpNode& node) {
  const Value x = widen(node[0]);
  return {cast(reduce_all(ReduceFn::Sum, x * x) * 0.5, node[0].dtype())};
}

Values lower_bias_add(const OpNode& node) {
  const Layout layout(node);
  return {layout.from_core(add_bias(layout.to_core(with_rank_at_least(node[0], 2, "the input")), node[1]))};
}

std::vector<int> axes_except(int axis, int rank) {
  std::vector<int> axes = axis_range(0, rank);
  axes.erase(axes.begin() + axis);
  return axes;
}

Values lower_bias_add_grad(const OpNode& node) {
  const int rank = with_rank_at_least(node[0], 2, "the gradient").rank();
  return {reduce(ReduceFn::Sum, node[0], axes_except(Layout(node).channel_axis(rank), rank))};
}

// A vector with one element for each channel of x.
Value per_channel(Value vector, Value x, int channel_axis) {
  with_rank(vector, 1, "a vector over the channels");
  require_same_size(x, channel_axis, vector, 0, "the number of channels and a vector over them");
  return widen(vector);
}

struct BatchNorm {
  Value scale, offset, mean, variance;
  float epsilon;

  // The vectors are combined first, so that they fold to two constants that a convolution can absorb.
  Value apply(Value channels_last) const {
    const auto checked = [&](Value vector) { return per_channel(vector, channels_last, -1); };
    const Value factor = checked(scale) * rsqrt(checked(variance) + epsilon);
    const Value shift = checked(offset) - checked(mean) * factor;
    return cast(widen(channels_last) * factor + shift, channels_last.dtype());
  }
};

// Nothing is transposed: Keras writes layer normalisation this way, with its rows as NCHW channels.
Values normalize_by_batch_statistics(const OpNode& node, const BatchNorm& norm) {
  const Value x = widen(node[0]);
  const int axis = Layout(node).channel_axis(x.rank());
  const std::vector<int> others = axes_except(axis, x.rank());
  const auto spread = [&](Value vector) { return align_left(per_channel(vector, x, axis), x.rank() - axis); };
  const Value mean = reduce(ReduceFn::Mean, x, others, true);
  const Value centred = x - mean;
  const Value variance = reduce(ReduceFn::Mean, centred * centred, others, true);
  const Value y = centred * (rsqrt(variance + norm.epsilon) * spread(norm.scale)) + spread(norm.offset);

  const Value count = cast(count_of(x, 0, axis) * count_of(x, axis + 1, x.rank()), x.dtype());
  Value running_mean = flatten(mean);
  Value running_variance = flatten(variance) * (count / maximum(count - 1, 1));
  if (const float rate = node.real("exponential_avg_factor", 1); rate != 1) {
    running_mean = per_channel(norm.mean, x, axis) * (1 - rate) + running_mean * rate;
    running_variance = per_channel(norm.variance, x, axis) * (1 - rate) + running_variance * rate;
  }
  return {cast(y, node[0].dtype()), running_mean, running_variance, flatten(mean), flatten(variance)};
}

Values lower_fused_batch_norm(const OpNode& node) {
  const Value x = node[0];
  if (x.rank() != 5) with_rank(x, 4, "the input");
  const Layout layout(node);
  const BatchNorm norm{node[1], node[2], node[3], node[4], node.real("epsilon", kBatchNormEpsilon)};
  Values results = node.flag("is_training", true)
                       ? normalize_by_batch_statistics(node, norm)
                       : Values{layout.from_core(norm.apply(layout.to_core(x))), norm.mean, norm.variance,
                                norm.mean, norm.variance};
  for (const Value side_input : node.inputs(5)) results[0] = results[0] + side_input;
  results[0] = activate(node.text("activation_mode", "Identity"), results[0]);
  if (node.op() != "FusedBatchNorm" && node.op() != "FusedBatchNormV2")
    results.push_back(scalar(DType::F32, 0));
  return results;
}

Values lower_fused_batch_norm_grad(const OpNode& node) {
  require_same_shape(node[0], with_rank_at_least(node[1], 4, "the input"), "the gradient and the input");
  const Layout layout(node);
  const Value dy = widen(layout.to_core(node[0]));
  const Value x = widen(layout.to_core(node[1]));
  const std::vector<int> others = axis_range(0, x.rank() - 1);
  const Value inverse_deviation =
      rsqrt(per_channel(node[4], x, -1) + node.real("epsilon", kBatchNormEpsilon));
  const Value normalized = (x - per_channel(node[3], x, -1)) * inverse_deviation;
  Value dx = dy;
  if (node.flag("is_training", true)) {
    dx = dy - reduce(ReduceFn::Mean, dy, others) -
         normalized * reduce(ReduceFn::Mean, dy * normalized, others);
  }
  dx = cast(dx * (per_channel(node[2], x, -1) * inverse_deviation), node[0].dtype());
  const Value unused = zeros(DType::F32, indices({0}));
  return {layout.from_core(dx), reduce(ReduceFn::Sum, dy * normalized, others),
          reduce(ReduceFn::Sum, dy, others), unused, unused};
}

Values lower_global_normalization(const OpNode& node) {
  const Value scale = node.flag("scale_after_normalization") ? node[4] : full_like(node[3], 1);
  const BatchNorm norm{scale, node[3], node[1], node[2], node.real("variance_epsilon")};
  return {norm.apply(with_rank(node[0], 4, "the input"))};
}

Value sum_neighbouring_channels(const OpNode& node, Value x) {
  int64_t radius = node.integer("depth_radius", 5);
  if (radius < 0) fail("depth_radius must not be negative, but is {}", radius);
  if (x.dim(3) != kUnknown) radius = std::min(radius, x.dim(3));
  if (radius > kMaxLrnRadius) unsupported("a depth_radius above {} is not supported", kMaxLrnRadius);
  const Tensor paddings = Tensor::of<int64_t>({4, 2}, {0, 0, 0, 0, 0, 0, radius, radius});
  const Value padded = pad(x, constant(paddings), scalar(x.dtype(), 0));
  const auto shifted = [&](int64_t by) { return slice_axis(padded, 3, index(by), size_of(x, 3)); };
  Value sum = shifted(0);
  for (int64_t by = 1; by <= 2 * radius; ++by) sum = sum + shifted(by);
  return sum;
}

Value lrn_base(const OpNode& node, Value x) {
  return sum_neighbouring_channels(node, x * x) * node.real("alpha", 1) + node.real("bias", 1);
}

// Nearly every model has one of the two exponents that need no Pow.
Value lrn_factor(const OpNode& node, Value base) {
  const float beta = node.real("beta", 0.5F);
  const Value inverse_root = rsqrt(base);
  if (beta == 0.5F) return inverse_root;
  if (beta == 0.75F) return inverse_root * sqrt(inverse_root);
  return binary(BinaryFn::Pow, base, scalar(base.dtype(), -beta));
}

Values lower_lrn(const OpNode& node) {
  const Value x = widen(with_rank(node[0], 4, "the input"));
  return {cast(x * lrn_factor(node, lrn_base(node, x)), node[0].dtype())};
}

Values lower_lrn_grad(const OpNode& node) {
  const Value dy = widen(with_rank(node[0], 4, "the gradient"));
  for (const Value image : node.inputs(1)) require_same_shape(dy, image, "the gradient and the images");
  const Value x = widen(node[1]);
  const Value base = lrn_base(node, x);
  const Value shared = sum_neighbouring_channels(node, dy * widen(node[2]) / base);
  const double slope = 2 * node.real("alpha", 1) * node.real("beta", 0.5F);
  return {cast(dy * lrn_factor(node, base) - x * shared * slope, node[0].dtype())};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"Relu Relu6 LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign", lower_activation},
    {"ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", lower_activation_grad},
    {"SigmoidGrad", [](N n) -> Values { return {n[1] * n[0] * (1 - n[0])}; }},
    {"TanhGrad", [](N n) -> Values { return {n[1] * (1 - n[0] * n[0])}; }},
    {"Softmax LogSoftmax", lower_softmax},
    {"SoftmaxCrossEntropyWithLogits", lower_cross_entropy, "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", lower_sparse_cross_entropy, "loss backprop"},
    {"L2Loss", lower_l2_loss},
    {"BiasAdd BiasAddV1", lower_bias_add},
    {"BiasAddGrad", lower_bias_add_grad},
    {"FusedBatchNorm FusedBatchNormV2", lower_fused_batch_norm,
     "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"FusedBatchNormV3 _FusedBatchNormEx", lower_fused_batch_norm,
     "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"FusedBatchNormGrad FusedBatchNormGradV2", lower_fused_batch_norm_grad,
     "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4"},
    {"FusedBatchNormGradV3", lower_fused_batch_norm_grad,
     "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"},
    {"BatchNormWithGlobalNormalization", lower_global_normalization},
    {"LRN", lower_lrn},
    {"LRNGrad", lower_lrn_grad},
};

}  // namespace

Value activate(std::string_view name, Value x, float alpha) {
  if (name == "Identity") return x;
  if (name == "Relu") return maximum(x, 0);
  if (name == "Relu6") return minimum(maximum(x, 0), 6);
  if (name == "LeakyRelu") return select(x > 0, x, x * alpha);
  // Without the minimum, a large x would overflow on the side that is not chosen, and make the gradient NaN.
  if (name == "Elu") return select(x < 0, exp(minimum(x, 0)) - 1, x);
  if (name == "Selu") return select(x < 0, (exp(minimum(x, 0)) - 1) * kSeluScaleAlpha, x * kSeluScale);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Softplus") return unary(UnaryFn::Softplus, x);
  if (name == "Softsign") return x / (abs(x) + 1);
  if (name == "GeluExact") return x * 0.5 * (unary(UnaryFn::Erf, x * (std::numbers::sqrt2 / 2)) + 1);
  if (name == "GeluApproximate") {
    constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * 0.5 * (tanh((x + x * x * x * 0.044715) * kRootOfTwoOverPi) + 1);
  }
  unsupported("the fused op {} is not supported", quote(name));
}

Value add_bias(Value x, Value bias) {
  with_rank(bias, 1, "the bias");
  require_same_size(x, -1, bias, 0, "the number of channels and the length of the bias");
  return x + bias;
}

Value apply_fused_ops(const OpNode& node, Value product) {
  int next = 2;
  Value y = product;
  for (const std::string& op : node.list("fused_ops").strings) {
    if (op == "BiasAdd") {
      y = add_bias(y, node[next++]);
    } else if (op == "Add") {
      y = y + Layout(node).to_core(node[next++]);
    } else if (op == "FusedBatchNorm") {
      const float epsilon = node.real("epsilon", kBatchNormEpsilon);
      y = BatchNorm{node[next], node[next + 1], node[next + 2], node[next + 3], epsilon}.apply(y);
      next += 4;
    } else {
      y = activate(op, y, node.real("leakyrelu_alpha", 0.2F));
    }
  }
  return y;
}

OpTable layer_ops() { return kOps; }

}  // namespace thaw::tf
