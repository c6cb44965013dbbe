#include "backends/cpu/quantized_match.h"

#include <cmath>

#include "backends/cpu/layers/byte_layers.h"
#include "backends/cpu/window_match.h"
#include "base/convert.h"

namespace thaw::cpu {
namespace {

using enum ir::CompositeFn;

// A term of more bits could overflow int32.
constexpr int kMostTermBits = 20;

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

std::optional<Geometry> integer_layer_geometry(const ir::Node& node) {
  const ir::Node* product = heavy_node_in(node);
  const Shape &input = node.inputs[0].shape(), &filter = node.inputs[2].shape();
  const int64_t channels = filter.back();
  if (!product || !std::ranges::all_of(node.operands().subspan(1), &ir::Value::constant) ||
      node.result().dim(-1) != channels || element_count(filter) / channels > kMostBytesInASum) {
    return {};
  }
  const auto* conv = product->op.get_if<ir::Conv>();
  return conv ? window_geometry(input, node.types[0].shape, filter, conv->window, conv->groups)
              : pointwise_geometry(input, channels);
}

std::optional<Geometry> quantized_layer_geometry(const ir::Node& node) {
  const std::optional<Geometry> g = integer_layer_geometry(node);
  const ir::Requantization how = requantization_of(node);
  if (!g || !suits_requantizer(how, g->output_channels)) return {};
  const bool suits_windows =
      g->is_flat() && volume(g->kernel) <= kMostCellsOfBytes && how.rounding == ir::Rounding::Twice;
  return g->groups == 1 || suits_windows ? g : std::nullopt;
}

std::optional<Geometry> quantized_pool_geometry(const ir::Node& node) {
  // Up to here, a quotient in float32 is a tie only if the true one is.
  constexpr int64_t kMostCells = 1 << 13;
  const ir::Node* pool = heavy_node_in(node);
  if (!pool || element_count(pool->op.get<ir::Pool>().size) > kMostCells) return {};
  return pool_geometry(node.inputs[0].shape(), node.types[0].shape, pool->op.get<ir::Pool>());
}

// How many pixels of an image go with one of the other operand, or 0 if that is not spread by whole pixels.
int64_t repeats_of(const Shape& other, const Shape& image) {
  if (image.empty() || other.empty() || other.back() != image.back()) return 0;
  const auto ones =
      std::ranges::find_if(other.rbegin() + 1, other.rend(), [](int64_t size) { return size != 1; });
  const bool is_prefix =
      std::equal(ones, other.rend(), image.rbegin() + (ones - other.rbegin()), image.rend());
  return is_prefix || ones == other.rend() ? element_count(image) / element_count(other) : 0;
}

// Whether a layer's input is to be b, and its residual a. If both have the result's shape, a chain may have
// made the later.
bool comes_first(ir::Value b, ir::Value a) {
  return std::tuple(element_count(b.shape()), b.rank(), b.id()) >
         std::tuple(element_count(a.shape()), a.rank(), a.id());
}

std::optional<Geometry> binary_geometry(const ir::Node& node, ir::Value a, ir::Value b) {
  if (comes_first(b, a)) std::swap(a, b);
  const ir::Requantization how = requantization_of(node);
  const bool suits = a.type() == node.types[0] && b.dtype() == a.dtype() &&
                     repeats_of(b.shape(), a.shape()) > 0 && how.rounding == ir::Rounding::Twice &&
                     suits_requantizer(how, 1);
  return suits ? std::optional(pointwise_geometry(a.shape(), a.dim(-1))) : std::nullopt;
}

std::optional<Geometry> sum_geometry(const ir::Node& node) {
  const ir::Term a = term_of(node, 0), b = term_of(node, 1);
  const bool suits = std::max(std::abs(a.factor), std::abs(b.factor)) == 0.5 &&
                     std::min(a.bits, b.bits) > 0 && std::max(a.bits, b.bits) <= kMostTermBits;
  return suits ? binary_geometry(node, a.integers, b.integers) : std::nullopt;
}

std::optional<Geometry> product_geometry(const ir::Node& node) {
  return binary_geometry(node, node.inputs[0], node.inputs[2]);
}

std::optional<Geometry> table_geometry(const ir::Node& node) {
  const ir::Value x = node.inputs[0];
  return x.rank() > 0 && node.inputs[1].constant() ? std::optional(pointwise_geometry(x.shape(), x.dim(-1)))
                                                   : std::nullopt;
}

BoundLayer bind_layer(Context& context, const ir::Node& node, Geometry g, Uses& uses) {
  const int64_t zero = integer_of(node.inputs[1]);
  const ir::Value input = heavy_node_in(node)->kind() == ir::Kind::Conv
                              ? absorb_padding(node.inputs[0], static_cast<double>(zero), g, uses)
                              : node.inputs[0];
  const ByteGrid grid = ByteGrid::of(input.dtype(), zero);
  const Tensor& weights = *node.inputs[2].constant();
  ByteFilter filter{weights, ByteGrid::of(weights.dtype(), integer_of(node.inputs[3])), {0}};
  std::optional<ir::Requantization> how;
  if (is_composite(node, QuantizedLayer)) {
    const Tensor bias = convert(*node.inputs[4].constant(), DType::I32);
    filter.bias.assign(bias.data<int32_t>(), bias.data<int32_t>() + bias.size());
    how = requantization_of(node);
  }
  filter.bias.resize(g.output_channels, filter.bias[0]);
  std::unique_ptr<Layer> layer = how && g.groups > 1
                                     ? make_byte_depthwise(context, g, grid, std::move(filter), *how)
                                     : make_byte_convolution(context, g, grid, std::move(filter), how);
  return {&node, std::move(layer), input, {}, node.result()};
}

BoundLayer bind_binary(Context& context, const ir::Node& node, const Geometry& g, ByteMap map, ir::Value a,
                       ir::Value b) {
  if (comes_first(b, a)) {
    std::swap(a, b);
    map.run = [run = std::move(map.run)](const uint8_t* x, const uint8_t* y, uint8_t* out, int64_t count) {
      run(y, x, out, count);
    };
  }
  map.repeats = repeats_of(b.shape(), a.shape());
  return {&node, make_byte_map(context, g, std::move(map)), a, b, node.result()};
}

BoundLayer bind_sum(Context& context, const ir::Node& node, Geometry g, Uses& /*uses*/) {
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
  return bind_binary(context, node, g, {"sum", std::bind_front(byte_maps().add, sum)}, coarse.integers,
                     fine.integers);
}

BoundLayer bind_product(Context& context, const ir::Node& node, Geometry g, Uses& /*uses*/) {
  const ir::Requantization how = requantization_of(node);
  const auto grid_of = [&](int operand) {
    return ByteGrid::of(how.dtype, integer_of(node.inputs[operand + 1]));
  };
  const ByteProduct product{grid_of(0), grid_of(2), factor_for_bytes(how.factors[0]), {how.zero, how.range}};
  return bind_binary(context, node, g, {"product", std::bind_front(byte_maps().multiply, product)},
                     node.inputs[0], node.inputs[2]);
}

BoundLayer bind_table(Context& context, const ir::Node& node, Geometry g, Uses& /*uses*/) {
  const int32_t flip = ByteGrid::of(node.inputs[0].dtype(), 0).flip;
  ByteTable table;
  for (int byte = 0; byte < std::ssize(table); ++byte)
    table[byte] = static_cast<uint8_t>(node.inputs[1].constant()->bytes()[byte ^ flip]);
  const auto run = [table, look_up = byte_maps().look_up](const uint8_t* x, const uint8_t*, uint8_t* out,
                                                          int64_t count) { look_up(table, x, out, count); };
  return {&node, make_byte_map(context, g, {"table", run}), node.inputs[0], {}, node.result()};
}

// A maximum may be measured from any byte, and so from its padding. A mean is rounded about zero.
BoundLayer bind_pool(Context& context, const ir::Node& node, Geometry g, Uses& uses) {
  const bool is_maximum = heavy_node_in(node)->op.get<ir::Pool>().fn == ir::ReduceFn::Max;
  const ir::Node& before = *node.inputs[0].node;
  const bool has_fill = is_maximum && before.kind() == ir::Kind::Pad && before.inputs[2].constant();
  const int64_t zero = has_fill ? integer_of(before.inputs[2]) : 0;
  const ir::Value input = absorb_padding(node.inputs[0], static_cast<double>(zero), g, uses);
  const Requantizer rounding({zero, {integer_of(node.inputs[1]), integer_of(node.inputs[2])}});
  return {&node,
          make_byte_window_layer(context, g, is_maximum ? WindowFn::Max : WindowFn::Mean, {},
                                 ByteGrid::of(input.dtype(), zero), rounding, input != node.inputs[0]),
          input,
          {},
          node.result()};
}

struct ByteLayer {
  ir::CompositeFn op;
  std::optional<Geometry> (*geometry)(const ir::Node&);  // May decline.
  BoundLayer (*bind)(Context&, const ir::Node&, Geometry, Uses&);
};

constexpr ByteLayer kByteLayers[] = {
    {IntegerLayer, integer_layer_geometry, bind_layer},
    {QuantizedLayer, quantized_layer_geometry, bind_layer},
    {QuantizedSum, sum_geometry, bind_sum},
    {QuantizedProduct, product_geometry, bind_product},
    {QuantizedPool, quantized_pool_geometry, bind_pool},
    {LookUp, table_geometry, bind_table},
};

const ByteLayer* byte_layer_for(const ir::Node& node) {
  const auto* found =
      std::ranges::find_if(kByteLayers, [&](const ByteLayer& layer) { return is_composite(node, layer.op); });
  const bool suits =
      found != std::end(kByteLayers) && suits_kernels(node) && size_of(node.inputs[0].dtype()) == 1 &&
      (found->op == IntegerLayer || size_of(node.types[0].dtype) == 1) && found->geometry(node);
  return suits ? found : nullptr;
}

}  // namespace

bool lacks_byte_layer(const ir::Node& node) {
  const auto* op = node.op.get_if<ir::Composite>();
  return op && (is_quantized_op(op->fn) || ir::is_one_of(op->fn, IntegerProduct, Requantize)) &&
         !byte_layer_for(node);
}

std::optional<BoundLayer> match_byte_layer(Context& context, const ir::Node& node, Uses& uses) {
  const ByteLayer* layer = byte_layer_for(node);
  std::optional<Geometry> g = layer ? layer->geometry(node) : std::nullopt;
  if (!g) return {};
  g->element_bytes = 1;
  uses.take(node);
  return layer->bind(context, node, *g, uses);
}

}  // namespace thaw::cpu
