#include "autodiff/tape.h"

#include <utility>

#include "autodiff/rules.h"
#include "base/convert.h"
#include "base/error.h"
#include "ir/composites.h"
#include "ir/custom_gradient.h"
#include "ir/lstm.h"
#include "ir/stop_gradient.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

// Complex values have no rules. They count here so that they are refused, and not taken for constants.
bool is_continuous(Value x) { return is_float(x.dtype()) || is_complex(x.dtype()); }

std::vector<bool> flags_of(const Marks& marks, const Values& values) {
  std::vector<bool> flags;
  for (Value value : values) flags.push_back(marks[value.id()]);
  return flags;
}

bool has_zero_gradient(const Node& node) {
  if (is_composite(node, CompositeFn::StopGradient)) return true;
  if (const auto* op = node.op.get_if<Unary>())
    return is_one_of(op->fn, UnaryFn::Sign, UnaryFn::Floor, UnaryFn::Ceil, UnaryFn::Round);
  return node.kind() == Kind::Binary && node.op.get<Binary>().fn == BinaryFn::FloorDiv;
}

std::vector<bool> active_results(const Node& node, const std::vector<bool>& inputs) {
  const CustomGradient* custom = custom_gradient_of(node);
  const auto first = inputs.begin() + (custom ? custom->result_count : 0);
  const auto last = custom ? first + custom->source_count : inputs.end();
  const bool is_reached = std::count(first, last, true) > 0 && !has_zero_gradient(node);
  if (!is_reached || node.regions.empty()) return std::vector<bool>(node.types.size(), is_reached);
  if (node.kind() == Kind::While) return flags_of(active_in_loop(node, inputs), node.regions[1]->params);
  std::vector<bool> results(node.types.size());
  for (int i = 0; i < node.regions.size(); ++i) {
    const Graph& region = *node.regions[i];
    const Marks active = active_values(region, for_region(node, i, inputs));
    for (size_t j = 0; j < results.size(); ++j) results[j] = results[j] || active[region.results[j].id()];
  }
  return results;
}

Value input_gradient(const Backprop& step, int input) {
  if (step.node.kind() == Kind::Bitcast) no_gradient(step.node);
  switch (step.node.family()) {
    case Family::Pointwise: return pointwise_gradient(step, input);
    case Family::Movement: return movement_gradient(step, input);
    case Family::Indexing:
    case Family::Reduction: return indexing_gradient(step, input);
    case Family::Product:
    case Family::Window: return heavy_gradient(step, input);
    case Family::List: return list_gradient(step, input);
    default: break;
  }
  no_gradient(step.node);
}

void apply_custom_gradient(const Backprop& step, const CustomGradient& custom, Values gradients) {
  if (!custom.rule) no_gradient(step.node, custom.why_not);
  for (int i = 0; i < custom.result_count; ++i) {
    if (!gradients[i]) gradients[i] = zeros_like(step.in[i]);
  }
  const Values found = custom.rule({step.in.begin() + custom.result_count, step.in.end()}, gradients);
  for (int i = 0, input = custom.result_count; i < found.size(); ++i, ++input) {
    if (found[i]) step.tape.add(step.node.inputs[input], sum_to(found[i], step.in[input]));
  }
}

}  // namespace

void no_gradient(const Node& node, std::string_view why) {
  const auto* host = node.op.get_if<Host>();
  const std::string_view what = custom_gradient_of(node) ? "this node"
                                : host                   ? std::string_view(host->id.name)
                                                         : name_of(node.kind());
  const Error error(Error::Kind::Unsupported, fmt::format("cannot differentiate {}: {}", what, why));
  throw node.origin ? error.at_node(node.origin->name, node.origin->op, "") : Error(error);
}

Marks active_values(const Graph& graph, const std::vector<bool>& params) {
  Marks active(graph.value_count);
  for (const auto& node : graph.nodes) {
    const std::vector<bool> results = node->kind() == Kind::Param
                                          ? std::vector<bool>{params[node->id]}
                                          : active_results(*node, flags_of(active, node->inputs));
    for (int i = 0; i < node->types.size(); ++i)
      active[node->result(i).id()] = results[i] && is_continuous(node->result(i));
  }
  return active;
}

Marks active_in_loop(const Node& loop, const std::vector<bool>& inputs) {
  const Graph& body = *loop.regions[1];
  std::vector<bool> params = for_region(loop, 1, inputs);
  while (true) {
    const Marks active = active_values(body, params);
    const std::vector<bool> before = params;
    for (size_t i = 0; i < body.results.size(); ++i) params[i] = params[i] || active[body.results[i].id()];
    if (params == before) return active;
  }
}

Tape::Tape(const Graph& graph, Marks active)
    : graph_(graph),
      active_(std::move(active)),
      values_(graph.value_count),
      lengths_(graph.value_count),
      gradients_(graph.value_count) {}

Tape Tape::without_gradients() const {
  Tape copy(graph_, active_);
  copy.values_ = values_;
  copy.lengths_ = lengths_;
  return copy;
}

void Tape::bind(const Values& arguments) { std::ranges::copy(arguments, values_.begin()); }

void Tape::run(const Node& node) {
  std::ranges::copy(replay(node, values(node.inputs)), values_.begin() + node.first_value_id);
}

Values Tape::run(const Values& arguments) {
  bind(arguments);
  for (const auto& node : std::span(graph_.nodes).subspan(arguments.size())) {
    if (node->kind() != Kind::While || std::ranges::count(are_active(node->inputs), true) == 0) {
      run(*node);
      continue;
    }
    const Recording& recording = recordings_[node.get()] = record_loop(*node, values(node->inputs));
    std::ranges::copy(recording.results, values_.begin() + node->first_value_id);
  }
  return values(graph_.results);
}

Values Tape::values(const Values& old) const {
  Values found;
  for (Value one : old) found.push_back(value(one));
  return found;
}

Value Tape::length(Value old) const {
  if (old.type().length != kUnknown) return index(old.type().length);
  return lengths_[old.id()] ? lengths_[old.id()] : apply(ListLength{}, {value(old)});
}

std::vector<bool> Tape::are_active(const Values& old) const { return flags_of(active_, old); }

const Recording* Tape::recording(const Node& loop) const {
  const auto found = recordings_.find(&loop);
  return found == recordings_.end() ? nullptr : &found->second;
}

void Tape::add(Value old, Value gradient) {
  if (!gradient || !is_active(old)) return;
  Value& sum = gradients_[old.id()];
  sum = !sum ? gradient : old.type().is_list() ? add_lists(sum, gradient, value(old)) : sum + gradient;
}

Value Tape::gradient(Value old) {
  join_bands(old);
  return gradients_[old.id()];
}

Value Tape::take(Value old) {
  join_bands(old);
  if (const Value sum = std::exchange(gradients_[old.id()], {})) return sum;
  return old.type().is_list() ? zero_list(old.type(), length(old)) : zeros_like(value(old));
}

bool Tape::add_band(const Node& slice, Value gradient) {
  const Value x = value(slice.inputs[0]);
  const Tensor* starts = value(slice.inputs[1]).constant();
  if (!starts || !x.type().is_static() || !gradient.type().is_static() ||
      element_count(gradient.shape()) == 0 || std::ranges::count(slice.op.get<Slice>().steps, 1) < x.rank()) {
    return false;
  }
  std::vector<int> cut;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (gradient.dim(axis) != x.dim(axis)) cut.push_back(axis);
  }
  if (cut.size() != 1) return false;
  bands_[slice.inputs[0].id()].push_back({cut[0], to_integers(*starts)[cut[0]], gradient});
  return true;
}

// Bands that lie side by side, such as the gates of a recurrent cell, make one concatenation.
void Tape::join_bands(Value old) {
  auto entry = bands_.extract(old.id());
  if (!entry) return;
  std::vector<Band> bands = std::move(entry.mapped());
  std::ranges::stable_sort(bands, {}, &Band::start);
  while (!bands.empty()) {
    const int axis = bands[0].axis;
    Shape gap = value(old).shape();
    const int64_t size = gap[axis];
    Values parts;
    int64_t end = 0;
    const auto fill_to = [&](int64_t start) {
      gap[axis] = start - end;
      if (start > end) parts.push_back(zeros(old.dtype(), indices(gap)));
    };
    for (const Band& band : std::exchange(bands, {})) {
      if (band.axis != axis || band.start < end) {
        bands.push_back(band);
        continue;
      }
      fill_to(band.start);
      parts.push_back(band.gradient);
      end = band.start + band.gradient.dim(axis);
    }
    fill_to(size);
    add(old, concat(parts, axis));
  }
}

void Tape::step_back(const Node& node, int skipped) {
  const OriginScope scope(node.origin);
  Values gradients;
  for (int i = 0; i < node.types.size(); ++i) gradients.push_back(gradient(node.result(i)));
  if (node.inputs.empty() || std::ranges::count(gradients, Value()) == std::ssize(gradients)) return;
  if (std::ranges::any_of(node.inputs, [&](Value x) { return is_active(x) && is_complex(x.dtype()); }))
    no_gradient(node, "it works on complex numbers");

  const Backprop step{*this, node, values(node.inputs), value(node.result()), gradients[0]};
  if (node.kind() == Kind::While) return differentiate_loop(*this, node, gradients);
  if (const CustomGradient* custom = custom_gradient_of(node))
    return apply_custom_gradient(step, *custom, gradients);
  if (is_composite(node, CompositeFn::Lstm)) return differentiate_lstm(step);
  if (!node.regions.empty()) {
    if (const Value direct = composite_gradient(step)) return add(node.inputs[0], direct);
    return differentiate_regions(*this, node, gradients);
  }
  if ((node.kind() == Kind::Slice && add_band(node, step.dy)) || differentiate_relu6(step)) return;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (i != skipped && is_active(node.inputs[i])) add(node.inputs[i], input_gradient(step, i));
  }
}

void Tape::run_back() {
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) step_back(**node);
}

}  // namespace thaw::autodiff
