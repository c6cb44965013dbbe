// Dense layers, embeddings, activations, and the layers that act only in training.

#include "frontends/keras/layers/call.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

void has_kernel_and_bias(Layer& layer, PartReader&) {
  layer.add_weight("kernel");
  layer.add_weight("bias", layer.config.flag("use_bias", true));
}

Value dense_kernel(C call) {
  const Value kernel = tf::with_rank(call.weight("kernel"), 2, "the kernel");
  expect_size(call, kernel, 1, "units");
  return kernel;
}

Object dense(C call) { return call.finish(matmul(call.real_input(), dense_kernel(call))); }

Object ternary_dense(C call) {
  const Value kernel = dense_kernel(call), typical = reduce_all(ReduceFn::Mean, abs(kernel));
  const bool is_scaled = !call.config().has("threshold");
  const Value threshold = is_scaled ? typical * 0.5 : scalar(kernel.dtype(), call.config().real("threshold"));
  const Value signs = where(abs(kernel) > threshold, unary(UnaryFn::Sign, kernel), 0);
  return call.finish(matmul(call.real_input(), is_scaled ? signs * typical : signs));
}

void prepare_einsum_dense(Layer& layer, PartReader&) {
  layer.add_weight("kernel");
  layer.add_weight("bias", layer.config.has("bias_axes"));
}

Object einsum_dense(C call) {
  const Value product =
      call_function(call.context, "tf.einsum",
                    {call.config().text("equation"), call.real_input(), call.weight("kernel")})
          .tensor();
  return call.activate(call.weight("bias") ? product + call.weight("bias") : product);
}

void prepare_embedding(Layer& layer, PartReader&) {
  layer.add_weight("embeddings");
  layer.add_weight("reverse_embeddings", !layer.config.flag("tie_weights", true));
}

Object embedding(C call) {
  const Value table = tf::with_rank(call.weight("embeddings"), 2, "the embeddings"), x = call.input();
  expect_size(call, table, 1, "output_dim");
  if (!call.argument(1, "reverse").otherwise(false).flag()) {
    const Value rows = gather(table, x.dtype() == DType::I64 ? x : cast(x, DType::I32));
    return {rows, call.config().flag("mask_zero") ? not_equal(x, 0.0) : Value()};
  }
  const Value own = call.weight("reverse_embeddings"),
              logits = own ? matmul(x, own) : matmul(x, table, {.transpose_b = true});
  if (!call.config().has("logit_soft_cap")) return logits;
  return tanh(logits / call.config().real("logit_soft_cap")) * call.config().real("logit_soft_cap");
}

Object masking(C call) {
  const Value x = call.input(),
              counts = reduce(ReduceFn::Max, not_equal(x, call.config().real("mask_value", 0)), {-1});
  return {x * cast(expand_dims(counts, -1), x.dtype()), counts};
}

// Keras 3 renamed the slope.
double slope_of(C call, double fallback) {
  return call.config().real("negative_slope", call.config()["alpha"].otherwise(fallback));
}

Object rectify(C call, double slope, const Object& most = {}, double threshold = 0) {
  return call_function(call.context, "ops.relu", {call.real_input(), slope, most, threshold});
}

// Before 2.2.3, a NumPy scalar was saved as {"type": "ndarray", "value": 6.0}.
Object relu_layer(C call) {
  const auto plain = [&](const char* key) {
    return call.config()[key]["value"].otherwise(call.config()[key]);
  };
  return rectify(call, plain("negative_slope").otherwise(0).real(), plain("max_value"),
                 plain("threshold").otherwise(0).real());
}

Object parametric_relu(C call) {
  const Value x = call.real_input();
  return select(x > 0, x, x * call.weight("alpha"));
}

// A sequence's own mask lacks the last axis, and is only passed on.
Object softmax_layer(C call) {
  const Value x = call.real_input(), mask = call.mask();
  const std::vector<int> axes = to_axes(call.config()["axis"].otherwise(-1), x.rank());
  if (!mask || (mask.rank() < x.rank() && call.keyword("mask").is_none())) return softmax_over(x, axes);
  const Value result = softmax_over(where(mask, x, -1e9), axes);
  return call.writer().at_least(3, 10) ? where(mask, result, 0) : result;
}

// The three layers that Keras's applications define for themselves.

Object scaled_sum(C call) {
  const Values pair = call.inputs();
  if (pair.size() != 2) fail("it takes two tensors");
  return pair[0] + pair[1] * call.config().real("scale");
}

void prepare_layer_scale(Layer& layer, PartReader&) {
  for (const char* setting : {"init_values", "projection_dim"}) layer.expect_built_in(setting);
  layer.add_weight("gamma");
}

constexpr LayerType kCoreLayers[] = {
    {"Dense", dense, Masks::Pass, has_kernel_and_bias},
    {"TernaryDense", ternary_dense, Masks::Pass, has_kernel_and_bias},
    {"EinsumDense", einsum_dense, Masks::Own, prepare_einsum_dense},
    {"Embedding ReversibleEmbedding", embedding, Masks::Own, prepare_embedding},
    {"Masking", masking},
    {"Activation", [](C call) -> Object { return call.activate(call.input()); }, Masks::Pass},
    {"ReLU", relu_layer, Masks::Pass},
    {"LeakyReLU", [](C call) { return rectify(call, slope_of(call, 0.3)); }, Masks::Pass},
    {"ThresholdedReLU", [](C call) { return rectify(call, 0, {}, call.config().real("theta", 1)); },
     Masks::Pass},
    {"ELU",
     [](C call) { return call_function(call.context, "ops.elu", {call.real_input(), slope_of(call, 1)}); },
     Masks::Pass},
    {"PReLU", parametric_relu, Masks::Pass, [](Layer& layer, PartReader&) { layer.add_weight("alpha"); }},
    {"Softmax", softmax_layer, Masks::Pass},
    {"CustomScaleLayer Custom>CustomScaleLayer", scaled_sum, Masks::Own,
     [](Layer& layer, PartReader&) { layer.expect_built_in("scale"); }},
    {"LayerScale Custom>LayerScale",
     [](C call) -> Object { return call.real_input() * call.weight("gamma"); }, Masks::Own,
     prepare_layer_scale},
    {"StochasticDepth Custom>StochasticDepth", [](C call) -> Object { return call.input(); }, Masks::Own,
     [](Layer& layer, PartReader&) { layer.expect_built_in("drop_path_rate"); }},
    {"Identity InputLayer",
     [](C call) -> Object {
       return call.inputs().size() == 1 ? Object(call.input()) : Object::of(call.inputs());
     },
     Masks::PassInKeras3},
    {"ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise SpatialDropout1D "
     "SpatialDropout2D "
     "SpatialDropout3D",
     [](C call) -> Object { return call.input(); }, Masks::Pass},
};

}  // namespace

std::span<const LayerType> core_layers() { return kCoreLayers; }

}  // namespace thaw::keras
