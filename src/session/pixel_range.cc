// Two walks over the graph. One follows the pixels through constant shifts and factors, until those add up to
// a step that is made for one range, such as x / 127.5 - 1. The other follows how each value changes with the
// pixels' scale and offset, to find the models that standardise each image and so take any range.

#include "session/pixel_range.h"

#include <cmath>
#include <numeric>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "ir/composites.h"
#include "ir/custom_gradient.h"
#include "ir/stop_gradient.h"
#include "reference/interpreter.h"
#include "session/open.h"

namespace thaw::session {
namespace {

using ir::BinaryFn;
using ir::Kind;

constexpr std::string_view kBytes = "0..255";

// Whether the result's elements are those of the first input, or averages of them.
bool only_moves(const ir::Node& node) {
  switch (node.kind()) {
    case Kind::Reshape:
    case Kind::Transpose:
    case Kind::Broadcast:
    case Kind::Slice:
    case Kind::Gather:
    case Kind::GatherNd:
    case Kind::Resample: return true;
    case Kind::Cast: return is_float(node.types[0].dtype);
    case Kind::Pool: return node.op.get<ir::Pool>().fn != ir::ReduceFn::Sum;
    case Kind::Host:
      return is_one_of(node.op.get<ir::Host>().id.fn, ir::HostFn::ResizeArea, ir::HostFn::ResizeBicubic,
                       ir::HostFn::CropAndResize);
    default: return ir::is_composite(node, ir::CompositeFn::StopGradient);
  }
}

// The mean of a constant, which may have a value for each channel or pixel.
std::optional<double> typical_value(ir::Value value) {
  const Tensor* constant = value.constant();
  if (!constant || constant->size() == 0 || !is_float(constant->dtype())) return std::nullopt;
  const std::vector<double> values = to_doubles(*constant);
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

// The value is (pixel - centre) / spread.
struct Scaling {
  double centre = 0;
  double spread = 1;

  bool operator==(const Scaling&) const = default;
};

struct Interval {
  double low, high;

  // Constants are often typed with three digits.
  bool holds(double x) const { return x >= low - 0.01 * std::abs(low) && x <= high + 0.01 * std::abs(high); }
};

// Only steps that would make no sense for another range. A small mean could be of 0..1 or of -1..1.
constexpr struct {
  std::string_view range;
  Interval centre, spread;
} kUsualScalings[] = {
    {kBytes, {0, 0}, {127, 256}},                 // x / 255, x / 127.5
    {kBytes, {16, 240}, {1, 256}},                // Less a mean, and perhaps over a deviation
    {"0..1", {0, 0}, {1 / 256.0, 1 / 255.0}},     // x * 255
    {"0..1", {0.5, 0.5}, {0.5, 1}},               // x * 2 - 1, x - 0.5
    {"0..1", {0.4, 0.5}, {0.2, 0.3}},             // By the statistics of photographs, as ImageNet's
    {"-1..1", {-1, -1}, {2, 2}},                  // (x + 1) / 2
    {"-1..1", {-1, -1}, {1 / 128.0, 1 / 127.5}},  // (x + 1) * 127.5
};

std::string_view range_for(Scaling scaling) {
  for (const auto& usual : kUsualScalings) {
    if (usual.centre.holds(scaling.centre) && usual.spread.holds(scaling.spread)) return usual.range;
  }
  return "";
}

// Nothing if the node does more than to move, clip, shift or scale that input.
std::optional<Scaling> scaling_after(const ir::Node& node, size_t input, Scaling before) {
  const bool joins = node.kind() == Kind::Concat || node.kind() == Kind::Select || node.kind() == Kind::Pad;
  if (joins || (input == 0 && only_moves(node))) return before;
  const auto* binary = node.op.get_if<ir::Binary>();
  const std::optional<double> other = binary ? typical_value(node.inputs[1 - input]) : std::nullopt;
  if (!other) return std::nullopt;
  const auto [centre, spread] = before;
  switch (binary->fn) {
    case BinaryFn::Min:
    case BinaryFn::Max: return before;
    case BinaryFn::Add: return Scaling{centre - *other * spread, spread};
    case BinaryFn::Sub: return Scaling{centre + *other * spread, input == 0 ? spread : -spread};
    case BinaryFn::Mul: return Scaling{centre, spread / *other};
    case BinaryFn::Div: return input == 0 ? std::optional(Scaling{centre, spread * *other}) : std::nullopt;
    default: return std::nullopt;
  }
}

// A node that only carries a gradient gives its first inputs as they are. Returns whether it is one.
template <class Fact>
bool pass_through(const ir::Node& node, std::vector<Fact>& facts) {
  if (!ir::custom_gradient_of(node)) return false;
  for (size_t i = 0; i < node.types.size(); ++i) facts[node.first_value_id + i] = facts[node.inputs[i].id()];
  return true;
}

std::set<std::string_view> ranges_scaled_for(const ir::Graph& graph, ir::Value pixels) {
  std::set<std::string_view> ranges;
  std::vector<std::optional<Scaling>> scalings(graph.value_count);
  scalings[pixels.id()].emplace();
  for (const auto& node : graph.nodes) {
    if (pass_through(*node, scalings)) continue;
    for (size_t input = 0; input < node->inputs.size(); ++input) {
      const std::optional<Scaling> before = scalings[node->inputs[input].id()];
      if (!before) continue;
      if (node->kind() == Kind::Cast && is_integer(node->types[0].dtype) && before == Scaling{})
        ranges.insert(kBytes);
      const std::optional<Scaling> after = scaling_after(*node, input, *before);
      if (!after) continue;
      if (const std::string_view range = range_for(*after); range.empty()) {
        scalings[node->first_value_id] = after;
      } else {
        ranges.insert(range);
      }
    }
  }
  return ranges;
}

// When the pixels become a * pixel + b, the value is multiplied by a to this power, and b is added or not.
struct Response {
  double power = 0;
  bool shifts = false;

  bool operator==(const Response&) const = default;
};

// What keeps a flat image's deviation from zero: a floor under it, or a trifle that is added.
bool is_guard(BinaryFn fn, ir::Value operand) {
  const std::optional<double> value = typical_value(operand);
  return value && *value >= 0 && *value <= (fn == BinaryFn::Max ? 0.25 : fn == BinaryFn::Add ? 1e-5 : 0);
}

std::optional<Response> binary_response(const ir::Node& node, Response a, Response b) {
  const BinaryFn fn = node.op.get<ir::Binary>().fn;
  if (fn == BinaryFn::Sub && a == b) return Response{a.power};
  if (a.shifts || b.shifts) return std::nullopt;
  if (fn == BinaryFn::Mul) return Response{a.power + b.power};
  if (fn == BinaryFn::Div) return Response{a.power - b.power};
  const bool is_guarded = fn == BinaryFn::Max || fn == BinaryFn::Add;
  return is_guarded && is_guard(fn, node.inputs[1]) ? std::optional(a) : std::nullopt;
}

// Nothing if the results change in any other way.
std::optional<Response> response_of(const ir::Node& node, const std::vector<Response>& inputs) {
  const auto all_steady_from = [&](size_t first) {
    return std::all_of(inputs.begin() + first, inputs.end(), [](Response one) { return one == Response{}; });
  };
  if (node.kind() == Kind::ShapeOf || all_steady_from(0)) return Response{};
  if (node.kind() == Kind::Binary) return binary_response(node, inputs[0], inputs[1]);
  const auto* reduce = node.op.get_if<ir::Reduce>();
  const bool picks_or_averages =
      reduce && reduce->fn != ir::ReduceFn::Sum && reduce->fn != ir::ReduceFn::Prod;
  if ((only_moves(node) || picks_or_averages) && all_steady_from(1)) return inputs[0];
  if (const auto* unary = node.op.get_if<ir::Unary>(); unary && !inputs[0].shifts) {
    if (unary->fn == ir::UnaryFn::Sqrt) return Response{inputs[0].power / 2};
    if (unary->fn == ir::UnaryFn::Rsqrt) return Response{-inputs[0].power / 2};
  }
  return std::nullopt;
}

bool takes_any_range(const ir::Graph& graph, ir::Value pixels) {
  std::vector<Response> responses(graph.value_count);
  responses[pixels.id()] = {1, true};
  for (const auto& node : graph.nodes) {
    if (node->inputs.empty() || pass_through(*node, responses)) continue;
    std::vector<Response> inputs;
    for (const ir::Value input : node->inputs) inputs.push_back(responses[input.id()]);
    const std::optional<Response> response = response_of(*node, inputs);
    if (!response) return false;
    std::fill_n(responses.begin() + node->first_value_id, node->types.size(), *response);
  }
  return std::ranges::all_of(graph.results,
                             [&](ir::Value result) { return responses[result.id()] == Response{}; });
}

}  // namespace

std::string evident_pixel_range(const ir::Graph& graph, ir::Value pixels) {
  const std::set<std::string_view> ranges = ranges_scaled_for(graph, pixels);
  if (ranges.size() == 1) return std::string(*ranges.begin());
  return std::string(takes_any_range(graph, pixels) ? kBytes : "");
}

std::map<std::string, std::string> pixel_ranges(const std::string& path, const LoadOptions& options,
                                                const NamedTensors& feeds,
                                                const std::vector<std::string>& outputs) {
  const auto model = open_model(path, options);
  const auto entry_point = model->open(options.signature);
  model->initialize();

  // Flags and sizes are constants, so that the branches that they rule out are gone.
  constexpr int64_t kMostFixed = 64;
  frontend::Request request{.fetches = outputs.empty() ? entry_point->default_fetches() : outputs,
                            .folding = reference::folding()};
  std::vector<std::string> parameters;
  for (const auto& [name, value] : feeds) {
    const bool is_fixed = !is_float(value.dtype()) && value.size() <= kMostFixed;
    request.feeds.push_back({name, ir::type_of(value), is_fixed ? value : Tensor()});
    if (!is_fixed) parameters.push_back(name);
  }
  const frontend::Lowering lowering = entry_point->lower(request);
  const auto* needs = std::get_if<frontend::Needs>(&lowering);
  if (needs && needs->otherwise.kind() != Error::Kind::NeedsStatic) throw Error(needs->otherwise);
  const ir::GraphPtr graph = needs ? nullptr : std::get<frontend::Lowered>(lowering).graph;

  std::map<std::string, std::string> ranges;
  for (size_t i = 0; i < parameters.size(); ++i) {
    std::string& range = ranges[parameters[i]];
    range = entry_point->recorded_pixel_range(parameters[i]);
    if (range.empty() && graph) range = evident_pixel_range(*graph, graph->params[i]);
  }
  return ranges;
}

}  // namespace thaw::session
