#include "ir/graph.h"

#include "base/error.h"
#include "ir/infer.h"

namespace thaw::ir {
namespace {

bool any_inside(const Node& node, bool (*test)(const Node&)) {
  for (const GraphPtr& region : node.regions) {
    for (const auto& inner : region->nodes) {
      if (test(*inner)) return true;
    }
  }
  return false;
}

void require(bool holds, const Node& node, std::string_view rule) {
  if (!holds) fail("the graph is malformed: node {} ({}) {}", node.id, name_of(node.kind()), rule);
}

bool cover(std::span<const Type> wide, std::span<const Value> narrow) {
  return std::ranges::equal(wide, narrow, [](const Type& a, Value b) { return covers(a, b.type()); });
}

std::vector<Type> types_of(std::span<const Value> values) {
  std::vector<Type> types;
  for (Value value : values) types.push_back(value.type());
  return types;
}

void verify_regions(const Node& node) {
  const Type flag{DType::Bool};
  require(node.regions.size() == (node.kind() == Kind::Composite ? 1 : 2), node, "lacks a region");
  const auto operands = node.operands();
  for (int i = 0; i < node.regions.size(); ++i) {
    const Graph& region = *node.regions[i];
    verify(region);
    std::vector<Type> expected;
    if (node.kind() != Kind::If) expected = node.kind() == Kind::While ? node.types : types_of(operands);
    for (Value capture : node.captures(i)) expected.push_back(capture.type());
    // A loop that was folded but kept has the exact types of its results.
    require(expected == types_of(region.params) || !node.known.empty(), node,
            "does not match its parameters");
    const bool is_condition = node.kind() == Kind::While && i == 0;
    require(is_condition ? cover({&flag, 1}, region.results)
                         : cover(node.types, region.results) || !node.known.empty(),
            node, "does not match its region's results");
  }
  if (node.kind() == Kind::If) require(cover({&flag, 1}, operands), node, "has no boolean condition");
  if (node.kind() == Kind::While && node.known.empty()) {
    require(cover(node.types, operands), node, "does not cover its initial values");
  }
}

}  // namespace

int64_t Value::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }

const Tensor* Value::constant() const {
  if (const auto* op = node->op.get_if<Const>()) return &op->value;
  return node->known.empty() ? nullptr : &node->known[index];
}

std::span<const Value> Node::operands() const {
  size_t count = inputs.size();
  for (const GraphPtr& region : regions) count -= region->capture_count;
  return {inputs.data(), count};
}

std::span<const Value> Node::captures(int region) const {
  size_t first = operands().size();
  for (int i = 0; i < region; ++i) first += regions[i]->capture_count;
  return std::span(inputs).subspan(first, regions[region]->capture_count);
}

bool Node::has_side_effects() const {
  if (const auto* host = op.get_if<Host>()) return host->effect == Host::Effect::Writes;
  return kind() == Kind::WriteVar || kind() == Kind::Check ||
         any_inside(*this, [](const Node& inner) { return inner.has_side_effects(); });
}

bool Node::is_pure() const {
  if (const auto* host = op.get_if<Host>()) return host->effect == Host::Effect::None;
  return family() != Family::Effect && !any_inside(*this, [](const Node& inner) { return !inner.is_pure(); });
}

Values results_of(const Node& node) {
  Values results;
  for (int i = 0; i < std::ssize(node.types); ++i) results.push_back(node.result(i));
  return results;
}

bool is_composite(const Node& node, CompositeFn fn) {
  return node.kind() == Kind::Composite && node.op.get<Composite>().fn == fn;
}

bool is_host(const Node& node, HostFn fn) {
  return node.kind() == Kind::Host && node.op.get<Host>().id.fn == fn;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.value_count);
  for (const auto& node : graph.nodes) {
    for (Value input : node->inputs) ++uses[input.id()];
  }
  for (Value result : graph.results) ++uses[result.id()];
  return uses;
}

void verify(const Graph& graph) {
  const auto is_defined = [&](Value value, size_t before) {
    return value && value.node->graph == &graph && value.node->id < before && value.index >= 0 &&
           value.index < value.node->types.size();
  };
  int id = 0, value_id = 0;
  for (const auto& pointer : graph.nodes) {
    const Node& node = *pointer;
    require(node.graph == &graph && node.id == id && node.first_value_id == value_id, node, "is misnumbered");
    const bool is_param = id < graph.params.size();
    require(is_param ? graph.params[id] == node.result() : node.kind() != Kind::Param, node,
            "is out of place");
    for (Value input : node.inputs) require(is_defined(input, id), node, "uses a value before it is defined");

    if (node.family() == Family::Region) {
      verify_regions(node);
    } else {
      const std::vector<Type> inferred = infer(node.op, node.inputs);
      require(node.regions.empty(), node, "has a region");
      require(node.known.empty() ? inferred == node.types : std::ranges::equal(inferred, node.types, covers),
              node, "does not have the inferred types");
    }
    ++id;
    value_id += static_cast<int>(node.types.size());
  }
  const bool results_defined = std::ranges::all_of(
      graph.results, [&](Value result) { return is_defined(result, graph.nodes.size()); });
  if (value_id != graph.value_count || graph.params.size() > id || !results_defined) {
    fail("the graph is malformed: its parameters or results are not its own");
  }
}

}  // namespace thaw::ir
