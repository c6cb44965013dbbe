#include "backends/cpu/layer_match.h"

#include <bit>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/registry.h"
#include "backends/cpu/window_match.h"
#include "runtime/filters.h"

namespace thaw::cpu {
namespace {

bool suits_layers(const ir::Node& node) { return has_layer_kernel(node) && suits_kernels(node); }

std::optional<Geometry> convolution_geometry(const ir::Node& node) {
  const Shape& filter = node.inputs[1].shape();
  if (const auto* conv = node.op.get_if<ir::Conv>()) {
    return window_geometry(node.inputs[0].shape(), node.types[0].shape, filter, conv->window, conv->groups);
  }
  const ir::Conv& forward = node.op.get<ir::ConvTranspose>().forward;
  auto g =
      window_geometry(node.types[0].shape, node.inputs[0].shape(), filter, forward.window, forward.groups);
  // Each phase of the strides has a matrix of its own.
  if (!g || volume(g->strides) > std::max<int64_t>(volume(g->input), 4096)) return {};
  std::swap(g->input, g->output);
  std::swap(g->input_channels, g->output_channels);
  return g;
}

bool is_convolution(const ir::Node& node) {
  return node.kind() == ir::Kind::Conv || node.kind() == ir::Kind::ConvTranspose;
}

void take(const ir::Node& node, const EpilogueMatch& match, Uses& uses) {
  uses.take(node);
  for (const ir::Node* absorbed : match.nodes) uses.take(*absorbed);
}

BoundLayer bind(const ir::Node& node, ir::Value input, EpilogueMatch match, Uses& uses,
                FunctionRef<std::unique_ptr<Layer>(Epilogue)> make) {
  take(node, match, uses);
  return {&node, make(std::move(match.epilogue)), input, match.residual, match.output};
}

std::optional<BoundLayer> match_pool(Context& context, const ir::Node& node, Uses& uses) {
  const auto& pool = node.op.get<ir::Pool>();
  std::optional<Geometry> g = pool_geometry(node.inputs[0].shape(), node.types[0].shape, pool);
  if (!g) return {};
  const ir::Value input = absorb_padding(node.inputs[0], 0, *g, uses);
  const bool zero_padded = input != node.inputs[0];
  const WindowFn fn = pool.fn == ir::ReduceFn::Max    ? WindowFn::Max
                      : pool.fn == ir::ReduceFn::Mean ? WindowFn::Mean
                                                      : WindowFn::Sum;
  return bind(node, input, match_epilogue(uses, node.result(), {}), uses, [&](Epilogue epilogue) {
    return make_window_layer(context, *g, fn, {}, std::move(epilogue), zero_padded);
  });
}

std::optional<BoundLayer> match_dilate(Context& context, const ir::Node& node, const Tensor& filter,
                                       Uses& uses) {
  const auto g = window_geometry(node.inputs[0].shape(), node.types[0].shape, filter.shape(),
                                 node.op.get<ir::Dilate>().window, filter.dim(-1));
  if (!g) return {};
  return bind(node, node.inputs[0], match_epilogue(uses, node.result(), {}), uses, [&](Epilogue epilogue) {
    return make_window_layer(context, *g, WindowFn::MaxPlus, filter.values<float>(), std::move(epilogue));
  });
}

// A model that is itself in bfloat16 loses nothing by those kernels.
Arithmetic arithmetic_of(const Context& context, const ir::Node& node, const Geometry& g,
                         const Tensor& weights) {
  const ir::Node& before = *node.inputs[0].node;
  const auto is_narrow = [](float weight) { return (std::bit_cast<uint32_t>(weight) & 0xFFFF) == 0; };
  Arithmetic wanted = Arithmetic::Float32;
  if (context.precision == Precision::Int8 && node.kind() == ir::Kind::MatMul) {
    wanted = Arithmetic::Int8;
  } else if (context.precision == Precision::BFloat16 ||
             (before.kind() == ir::Kind::Cast && before.inputs[0].dtype() == DType::BF16 &&
              std::ranges::all_of(weights.values<float>(), is_narrow))) {
    wanted = Arithmetic::BFloat16;
  }
  return arithmetic_for(wanted, g, weights);
}

bool is_rectified(ir::Value x) {
  while (x.node->kind() == ir::Kind::Reshape) x = x.node->inputs[0];
  const auto* binary = x.node->op.get_if<ir::Binary>();
  const Tensor* floor = binary && binary->fn == ir::BinaryFn::Max ? x.node->inputs[1].constant() : nullptr;
  return floor && floor->size() == 1 && floor->item<float>() == 0;
}

std::optional<BoundLayer> match_matmul(Context& context, const ir::Node& node, const Tensor& weights,
                                       Uses& uses) {
  const auto& how = node.op.get<ir::MatMul>();
  if (how.transpose_a || weights.size() != weights.dim(-1) * weights.dim(-2)) return {};
  Geometry g{.input_channels = node.inputs[0].dim(-1), .output_channels = node.result().dim(-1)};
  g.input[2] = g.output[2] = element_count(node.types[0].shape) / g.output_channels;
  return bind(
      node, node.inputs[0],
      match_epilogue(uses, node.result(), {.regroups = !runtime::needs_exact_sums(weights.values<float>())}),
      uses, [&](Epilogue epilogue) {
        const Arithmetic arithmetic = arithmetic_of(context, node, g, weights);
        if (!how.transpose_b && arithmetic == Arithmetic::Float32 &&
            suits_vector_product(context, g, is_rectified(node.inputs[0])))
          return make_vector_product(context, g, weights, std::move(epilogue));
        return make_gemm_convolution(context, g, weights, std::move(epilogue), arithmetic, how.transpose_b);
      });
}

ComputedLayers computed_layers(Context& context, const ir::Node& node, Geometry g, const Epilogue& epilogue) {
  ComputedLayers layers;
  if (node.kind() == ir::Kind::ConvTranspose) {
    layers.unpadded = make_plain_transposed_convolution(context, g, {}, epilogue);
    // With strides of 1 it is an ordinary convolution by the flipped filter, which Winograd can do.
    Spatial pad;
    for (int axis = 0; axis < 3; ++axis)
      pad[axis] = (g.kernel[axis] - 1) * g.dilations[axis] - g.pad_before[axis];
    layers.flips =
        volume(g.strides) == 1 && std::ranges::min(pad) >= 0 && (g.groups == 1 || g.is_depthwise());
    if (!layers.flips) {
      layers.fastest = make_transposed_convolution(context, g, {}, epilogue);
      return layers;
    }
    g.pad_before = pad;
  }
  layers.fastest = make_convolution(context, g, {}, epilogue);
  layers.plainest = make_gemm_convolution(context, g, {}, epilogue);
  return layers;
}

}  // namespace

std::optional<BoundLayer> match_layer(Context& context, const ir::Node& node, Uses& uses) {
  if (!suits_layers(node)) return {};
  if (node.kind() == ir::Kind::Pool) return match_pool(context, node, uses);
  const Tensor* weights = node.inputs.size() > 1 ? node.inputs[1].constant() : nullptr;
  if (!weights) return {};
  if (node.kind() == ir::Kind::Dilate) return match_dilate(context, node, *weights, uses);
  if (node.kind() == ir::Kind::MatMul) return match_matmul(context, node, *weights, uses);

  const std::optional<Geometry> g = is_convolution(node) ? convolution_geometry(node) : std::nullopt;
  if (!g) return {};
  return bind(
      node, node.inputs[0],
      match_epilogue(uses, node.result(), {.regroups = !runtime::needs_exact_sums(weights->values<float>())}),
      uses, [&](Epilogue epilogue) {
        if (node.kind() == ir::Kind::ConvTranspose)
          return make_transposed_convolution(context, *g, *weights, std::move(epilogue));
        return make_convolution(context, *g, *weights, std::move(epilogue),
                                arithmetic_of(context, node, *g, *weights));
      });
}

std::optional<BoundLayer> match_affine(Context& context, const ir::Node& node, Uses& uses) {
  const auto* binary = node.op.get_if<ir::Binary>();
  if (!binary || binary->fn != ir::BinaryFn::Mul || node.types[0].dtype != DType::F32 ||
      node.types[0].rank() != 4 || !suits_kernels(node))
    return {};
  const bool on_left = !node.inputs[0].constant();
  const ir::Value x = node.inputs[on_left ? 0 : 1];
  const Tensor* factors = node.inputs[on_left ? 1 : 0].constant();
  // With few channels, or a mere scalar, a pointwise step fills its vectors better.
  if (!factors || factors->size() < 8 || factors->size() != factors->dim(-1) || x.type() != node.types[0])
    return {};

  const Shape& shape = x.shape();
  const Geometry g{.batch = shape[0],
                   .input = {1, shape[1], shape[2]},
                   .output = {1, shape[1], shape[2]},
                   .input_channels = shape[3],
                   .output_channels = shape[3],
                   .groups = shape[3]};
  return bind(node, x, match_epilogue(uses, node.result(), {}), uses, [&](Epilogue epilogue) {
    return make_window_layer(context, g, WindowFn::Dot, factors->values<float>(), std::move(epilogue));
  });
}

StepPtr match_computed_layer(Context& context, const ir::Node& node, Uses& uses) {
  if (!suits_layers(node)) return nullptr;
  const bool is_product = node.kind() == ir::Kind::MatMul;
  const std::optional<Geometry> g = is_convolution(node) ? convolution_geometry(node) : std::nullopt;
  if (!is_product && !g) return nullptr;

  EpilogueMatch match =
      match_epilogue(uses, node.result(),
                     {.computed_operands = true, .activation = !is_product, .dense_output = is_product});
  take(node, match, uses);
  if (is_product) return make_matmul_step(context, node, std::move(match), uses);
  return make_computed_layer_step(node, match, computed_layers(context, node, *g, match.epilogue));
}

StepPtr match_gradient(Context& context, const ir::Node& node) {
  if (const auto* gradient = node.op.get_if<ir::ConvFilterGrad>()) {
    const auto g = window_geometry(node.inputs[0].shape(), node.inputs[1].shape(), node.types[0].shape,
                                   gradient->forward.window, gradient->forward.groups);
    return g && g->is_flat() ? make_filter_gradient_step(context, node, *g) : nullptr;
  }
  if (const auto* gradient = node.op.get_if<ir::PoolGrad>()) {
    const auto g = pool_geometry(node.inputs[0].shape(), node.inputs[1].shape(), gradient->forward);
    return g ? make_pool_gradient_step(context, node, *g) : nullptr;
  }
  return nullptr;
}

}  // namespace thaw::cpu
