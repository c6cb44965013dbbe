#include "backends/cuda/fusion.h"

#include <utility>

#include "backends/cuda/fault.h"

namespace thaw::cuda {
namespace {

using ir::Kind;

// In nodes. They bound a kernel's arguments, its registers and the time that it takes to compile.
constexpr int kMaxInlinedCost = 160;
constexpr int kMaxRepeatedCost = 16;
constexpr int kMaxGroupCost = 320;

bool is_source(const ir::Node& node) { return node.family() == ir::Family::Source; }
bool is_head(const ir::Node& node) {
  return is_one_of(node.kind(), Kind::UpdateSlice, Kind::Scatter, Kind::Check) || is_heavy(node.kind()) ||
         node.family() == ir::Family::Reduction;
}

// Whether the kernel computes each element of the result in one place, where more can be done to it.
bool has_epilogue(const Group& group) {
  const Kind kind = group.first().kind();
  return kind != Kind::UpdateSlice && kind != Kind::Scatter && kind != Kind::Sort && kind != Kind::Check;
}

}  // namespace

ir::Value unreshaped(ir::Value value) {
  while (value.node->kind() == Kind::Reshape) value = value.node->inputs[0];
  return value;
}

Access access_to(const ir::Node& node, int input) {
  const ir::Value operand = node.inputs[input];
  const auto only_first = [&](Access access) { return input == 0 ? access : Access::None; };
  const Access unless_constant = operand.constant() ? Access::None : Access::Arbitrary;
  if (is_pointwise(node.kind()))
    return size_in_elements(operand) == size_in_elements(node.result()) ? Access::Aligned : Access::Arbitrary;
  if (is_product(node)) return input < 2 ? Access::Memory : Access::None;
  switch (node.kind()) {
    case Kind::Iota: return Access::None;
    case Kind::Reshape: return only_first(Access::Aligned);
    case Kind::Bitcast:
    case Kind::Concat: return Access::Memory;
    case Kind::Sort: return only_first(Access::Memory);
    case Kind::Broadcast:
    case Kind::Resample: return only_first(Access::Arbitrary);
    case Kind::Slice: return input == 0 ? Access::Arbitrary : input == 1 ? unless_constant : Access::None;
    case Kind::UpdateSlice: return input == 0 ? Access::Memory : input == 1 ? Access::Once : unless_constant;
    case Kind::Pad: return input == 1 ? Access::None : Access::Arbitrary;
    case Kind::Scatter: return input == 0 ? Access::Memory : input == 1 ? Access::Arbitrary : Access::Once;
    case Kind::Reduce:
    case Kind::ArgReduce: return Access::Once;
    case Kind::Check: return input == 0 ? Access::Once : unless_constant;
    default: return Access::Arbitrary;
  }
}

Fusion::Fusion(const ir::Graph& graph, size_t state_count) : facts_(graph.nodes.size()) {
  const auto is_needed = [&](const ir::Node& node) {
    const bool is_empty = !node.types.empty() && size_in_elements(node.result()) == 0;
    return !is_source(node) && node.kind() != Kind::Reshape && !is_empty &&
           (facts_[node.id].uses > 0 || node.kind() == Kind::Check);
  };
  for (ir::Value result : graph.results) note_use(result, Access::Memory, nullptr);
  for (auto reader = graph.nodes.rbegin(); reader != graph.nodes.rend(); ++reader) {
    const ir::Node& node = **reader;
    if (!is_needed(node)) continue;
    const ir::Node* root = facts_[node.id].root ? facts_[node.id].root : &node;
    for (int i = 0; i < node.inputs.size(); ++i) note_use(node.inputs[i], access_to(node, i), root);
  }
  for (const auto& node : graph.nodes) {
    if (is_needed(*node)) place(*node);
  }
  find_stored_and_order(graph, state_count);
}

void Fusion::note_use(ir::Value value, Access access, const ir::Node* root) {
  if (access == Access::None) return;
  Facts& facts = facts_[unreshaped(value).node->id];
  facts.root = access == Access::Aligned && (facts.uses == 0 || facts.root == root) ? root : nullptr;
  facts.access = std::max(facts.access, access);
  ++facts.uses;
}

// A node joins no group before the last that it depends on. So groups never depend on later ones.
void Fusion::place(const ir::Node& node) {
  Facts& own = facts_[node.id];
  own.cost = 1;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Access access = access_to(node, i);
    if (access == Access::None) continue;
    const Facts& operand = facts_[unreshaped(node.inputs[i]).node->id];
    const int group = operand.is_inlined ? operand.latest : operand.group;
    const bool is_aligned = access == Access::Aligned && (!operand.is_inlined || operand.is_aligned);
    if (group >= own.latest) own.is_aligned = is_aligned && (group > own.latest || own.is_aligned);
    own.latest = std::max(own.latest, group);
    own.cost += operand.is_inlined ? operand.cost : access == Access::Memory;
  }
  // A node that can fail must see all its elements, and nothing but them.
  const bool stands_alone = is_head(node) || can_fail(node);
  const bool can_join = !stands_alone && own.latest >= 0 && own.is_aligned &&
                        has_epilogue(groups_[own.latest]) && costs_[own.latest] + own.cost <= kMaxGroupCost;
  own.is_inlined = !stands_alone && prefers_inlining(node, can_join);
  if (own.is_inlined) return;

  const int last = static_cast<int>(groups_.size()) - 1;
  own.group = can_join ? own.latest : last + 1;
  // Siblings, such as the gates of a cell, share a kernel.
  if (!can_join && !stands_alone && last > own.latest && !groups_[last].head &&
      size_in_elements(groups_[last].first().result()) == size_in_elements(node.result()) &&
      costs_[last] + own.cost <= kMaxGroupCost) {
    own.group = last;
  }
  if (own.group > last) {
    groups_.push_back({.head = is_head(node) ? &node : nullptr});
    costs_.push_back(0);
  }
  if (!is_head(node)) groups_[own.group].members.push_back(&node);
  costs_[own.group] += own.cost;
}

// Whether the group would store less with the node in it: a mask in place of floats, or one value for
// another.
bool Fusion::saves_memory(const ir::Node& node, int group) const {
  const size_t bytes = size_in_bytes(node.result());
  return std::ranges::any_of(node.inputs, [&](ir::Value input) {
    const Facts& operand = facts_[unreshaped(input).node->id];
    return size_in_bytes(input) > bytes ||
           (operand.group == group && operand.uses == 1 && size_in_bytes(input) == bytes);
  });
}

bool Fusion::prefers_inlining(const ir::Node& node, bool can_join) const {
  const Facts& own = facts_[node.id];
  if (own.access == Access::Memory || own.cost > kMaxInlinedCost) return false;
  // A kernel of its own would cost a scalar far more than computing it again.
  if (size_in_elements(node.result()) == 1 && !can_join) return true;
  if (!is_pointwise(node.kind())) return own.cost <= kMaxRepeatedCost;
  if (can_join) return own.root && !saves_memory(node, own.latest);
  return own.root || (own.uses == 1 && own.access == Access::Once);
}

void Fusion::find_stored_and_order(const ir::Graph& graph, size_t state_count) {
  std::vector<int> last_reader(graph.nodes.size(), -1);
  std::vector<bool> is_stored(graph.value_count), is_read(groups_.size());
  const auto store = [&](ir::Value value) {
    const int group = facts_[value.node->id].group;
    if (group >= 0 && !is_stored[value.id()]) groups_[group].stored.push_back(value);
    is_stored[value.id()] = true;
  };
  for (int reader = 0; reader < groups_.size(); ++reader) {
    std::vector<const ir::Node*> pending = groups_[reader].members;
    if (groups_[reader].head) pending.push_back(groups_[reader].head);
    while (!pending.empty()) {
      const ir::Node& node = *pending.back();
      pending.pop_back();
      for (int i = 0; i < node.inputs.size(); ++i) {
        const ir::Value operand = unreshaped(node.inputs[i]);
        const Facts& facts = facts_[operand.node->id];
        if (access_to(node, i) == Access::None || facts.group == reader) continue;
        if (std::exchange(last_reader[operand.node->id], reader) != reader && facts.is_inlined)
          pending.push_back(operand.node);
        if (facts.group >= 0) is_read[facts.group] = true;
        store(operand);
      }
    }
  }
  for (ir::Value result : graph.results) store(unreshaped(result));

  // An update waits for the last reader of the old state, so that it can be made in place.
  std::vector<int> turns(groups_.size());
  for (int i = 0; i < turns.size(); ++i) turns[i] = 2 * i;
  for (size_t part = 0; part < state_count; ++part) {
    const int group = facts_[unreshaped(graph.results[part]).node->id].group;
    if (group >= 0 && !is_read[group]) turns[group] = std::max(turns[group], 2 * last_reader[part] + 1);
  }
  for (const Group& group : groups_) order_.push_back(&group);
  std::ranges::stable_sort(order_, {}, [&](const Group* group) { return turns[group - groups_.data()]; });
}

}  // namespace thaw::cuda
