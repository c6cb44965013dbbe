#include "backends/cpu/quantized_match.h"

#include "backends/cpu/layers/byte_layers.h"
#include "backends/cpu/window_match.h"
#include "base/convert.h"

namespace thaw::cpu {
namespace {

using enum ir::CompositeFn;

// A term of more bits could overflow int32.
constexpr int kMostTermBits = 20;

int64_t number_of(ir::Value constant) { return to_integers(*constant.constant())[0]; }

// The product or the pool in a definition, which has the attributes that the composite lacks.
const ir::Node* heavy_node_in(const ir::Node& composite) {
  for (const auto& node : composite.regions[0]->nodes) {
    if (is_heavy(node->kind())) return node.get();
    if (const ir::Node* inner = node->regions.empty() ? nullptr : heavy_node_in(*node)) return inner;
  }
  return nullptr;
}

// An image keeps its rows, for the sake of chains.
Geometry pointwise_geometry(const Shape& input, int64_t output_channels) {
  const int64_t pixels = element_count(input) / input.back();
  const Spatial sizes = input.size() == 4 ? Spatial{1, input[1], input[2]} : Spatial{1, 1, pixels};
  return {.batch = pixels / volume(sizes),
          .input = sizes,
          .output = sizes,
          .input_channels = input.back(),
          .output_channels = output_channels};
}

bool suits_requantizer(const ir::Requantization& how, int64_t channels) {
  return how.rounding != ir::Rounding::Short && std::ranges::min(how.factors) >= 0 &&
         (how.factors.size() == 1 || how.factors.size() == channels);
}

std::optional<Geometry> layer_geometry(const ir::Node& node) {
  const ir::Node* product = heavy_node_in(node);
  const Shape &input = node.inputs[0].shape(), &filter = node.inputs[2].shape();
  const int64_t channels = filter.back(), depth = element_count(filter) / channels;
  const ir::Requantization how = requantization_of(node);
  if (!product || !std::ranges::all_of(node.operands().subspan(1), &ir::Value::constant) ||
      node.result().dim(-1) != channels || !suits_requantizer(how, channels) || depth > kMostBytesInASum) {
    return {};
  }
  const auto* conv = product->op.get_if<ir::Conv>();
  if (!conv) return pointwise_geometry(input, channels);
  const std::optional<Geometry> g =
      window_geometry(input, node.types[0].shape, filter, conv->window, conv->groups);
  const bool suits_windows =
      g && g->is_flat() && depth <= kMostCellsOfBytes && how.rounding == ir::Rounding::Twice;
  return conv->groups == 1 || suits_windows ? g : std::nullopt;
}

std::optional<Geometry> sum_geometry(const ir::Node& node) {
  const ir::Term a = term_of(node, 0), b = term_of(node, 1);
  const ir::Requantization how = requantization_of(node);
  const Shape& shape = node.types[0].shape;
  const bool suits = a.integers.type() == node.types[0] && b.integers.type() == node.types[0] &&
                     !shape.empty() && std::max(std::abs(a.factor), std::abs(b.factor)) == 0.5 &&
                     std::min(a.bits, b.bits) > 0 && std::max(a.bits, b.bits) <= kMostTermBits &&
                     how.rounding == ir::Rounding::Twice && suits_requantizer(how, 1);
  return suits ? std::optional(pointwise_geometry(shape, shape.back())) : std::nullopt;
}

std::optional<Geometry> quantized_pool_geometry(const ir::Node& node) {
  // Up to here, a quotient in float32 is a tie only if the true one is.
  constexpr int64_t kMostCells = 1 << 13;
  const ir::Node* pool = heavy_node_in(node);
  if (!pool || element_count(pool->op.get<ir::Pool>().size) > kMostCells) return {};
  return pool_geometry(node.inputs[0].shape(), node.types[0].shape, pool->op.get<ir::Pool>());
}

std::optional<Geometry> byte_geometry(const ir::Node& node) {
  if (!is_quantized(node) || !suits_kernels(node) || size_of(node.inputs[0].dtype()) != 1 ||
      size_of(node.types[0].dtype) != 1) {
    return {};
  }
  std::optional<Geometry> g = is_composite(node, QuantizedLayer)  ? layer_geometry(node)
                              : is_composite(node, QuantizedSum)  ? sum_geometry(node)
                              : is_composite(node, QuantizedPool) ? quantized_pool_geometry(node)
                                                                  : std::nullopt;
  if (g) g->element_bytes = 1;
  return g;
}

BoundLayer bind_layer(Context& context, const ir::Node& node, Geometry g, Uses& uses) {
  const int64_t zero = number_of(node.inputs[1]);
  const ir::Value input = heavy_node_in(node)->kind() == ir::Kind::Conv
                              ? absorb_padding(node.inputs[0], static_cast<double>(zero), g, uses)
                              : node.inputs[0];
  const ByteGrid grid = ByteGrid::of(input.dtype(), zero);
  const Tensor &weights = *node.inputs[2].constant(), bias = convert(*node.inputs[4].constant(), DType::I32);
  ByteFilter filter{weights,
                    ByteGrid::of(weights.dtype(), number_of(node.inputs[3])),
                    {bias.data<int32_t>(), bias.data<int32_t>() + bias.size()}};
  filter.bias.resize(g.output_channels, filter.bias[0]);
  const ir::Requantization how = requantization_of(node);
  if (g.groups == 1)
    return {&node, make_byte_convolution(context, g, grid, std::move(filter), how), input, {}, node.result()};

  std::vector<float> centred;
  for (const std::byte weight : std::span(weights.bytes(), weights.byte_size()))
    centred.push_back(static_cast<float>(filter.grid.centred(static_cast<uint8_t>(weight))));
  return {&node,
          make_byte_window_layer(context, g, WindowFn::Dot, centred, grid, {how, std::move(filter.bias)}),
          input,
          {},
          node.result()};
}

BoundLayer bind_sum(const Context& context, const ir::Node& node, const Geometry& g) {
  ir::Term coarse = term_of(node, 0), fine = term_of(node, 1);
  if (std::abs(coarse.factor) < std::abs(fine.factor)) std::swap(coarse, fine);
  const ir::Requantization how = requantization_of(node);
  const ByteSum sum{.coarse = ByteGrid::of(how.dtype, coarse.zero),
                    .fine = ByteGrid::of(how.dtype, fine.zero),
                    .coarse_step = static_cast<int32_t>(std::ldexp(coarse.factor, coarse.bits)),
                    .fine_step = 1 << fine.bits,
                    .subtracts_fine = fine.factor < 0,
                    .fine_factor = factor_for_bytes(std::abs(fine.factor)),
                    .factor = factor_for_bytes(how.factors[0]),
                    .range = {how.zero, how.range}};
  // The later term is the one that a chain may have made.
  const bool input_is_coarse = coarse.integers.id() > fine.integers.id();
  const auto [input, residual] =
      input_is_coarse ? std::pair(coarse.integers, fine.integers) : std::pair(fine.integers, coarse.integers);
  return {&node, make_byte_sum(context, g, sum, input_is_coarse), input, residual, node.result()};
}

// A maximum may be measured from any byte, and so from its padding. A mean is rounded about zero.
BoundLayer bind_pool(Context& context, const ir::Node& node, Geometry g, Uses& uses) {
  const bool is_maximum = heavy_node_in(node)->op.get<ir::Pool>().fn == ir::ReduceFn::Max;
  const ir::Node& before = *node.inputs[0].node;
  const bool has_fill = is_maximum && before.kind() == ir::Kind::Pad && before.inputs[2].constant();
  const int64_t zero = has_fill ? number_of(before.inputs[2]) : 0;
  const ir::Value input = absorb_padding(node.inputs[0], static_cast<double>(zero), g, uses);
  const Requantizer rounding({zero, {number_of(node.inputs[1]), number_of(node.inputs[2])}});
  return {&node,
          make_byte_window_layer(context, g, is_maximum ? WindowFn::Max : WindowFn::Mean, {},
                                 ByteGrid::of(input.dtype(), zero), rounding, input != node.inputs[0]),
          input,
          {},
          node.result()};
}

}  // namespace

bool is_quantized(const ir::Node& node) {
  const auto* composite = node.op.get_if<ir::Composite>();
  return composite && ir::is_one_of(composite->fn, IntegerProduct, Requantize, QuantizedLayer, QuantizedSum,
                                    QuantizedPool);
}

bool has_byte_layer(const ir::Node& node) { return byte_geometry(node).has_value(); }

std::optional<BoundLayer> match_byte_layer(Context& context, const ir::Node& node, Uses& uses) {
  const std::optional<Geometry> g = byte_geometry(node);
  if (!g) return {};
  uses.take(node);
  if (is_composite(node, QuantizedLayer)) return bind_layer(context, node, *g, uses);
  return is_composite(node, QuantizedSum) ? bind_sum(context, node, *g) : bind_pool(context, node, *g, uses);
}

}  // namespace thaw::cpu
