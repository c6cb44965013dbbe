#include "frontends/tensorflow/import/guards.h"

#include <iterator>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::tf {
namespace {

using Role = Vertex::Role;

Guard both(const Guard& a, const Guard& b) {
  Guard result;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(result));
  return result;
}

Guard common(const Guard& a, const Guard& b) {
  Guard result;
  std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(result));
  return result;
}

// Whether common(a, b) holds exactly when a or b does.
bool is_covered(const Guard& a, const Guard& b) {
  const size_t shared = common(a, b).size();
  if (shared == a.size() || shared == b.size()) return true;
  if (a.size() != b.size() || shared + 1 != a.size()) return false;
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin());
  return in_a->predicate == in_b->predicate && std::equal(in_a + 1, a.end(), in_b + 1);
}

}  // namespace

Guards::Guards(const Subgraph& graph)
    : graph_(graph), guards_(graph.vertices.size()), predicate_of_(graph.vertices.size(), kNone) {
  // Loop vertices are out of order, so this sorts again.
  std::vector<std::vector<int>> consumers(graph.vertices.size());
  std::vector<size_t> waiting;
  std::vector<int> order;
  for (int v = 0; v < graph.vertices.size(); ++v) {
    for (const Port input : graph.vertices[v].inputs) consumers[input.vertex].push_back(v);
    waiting.push_back(graph.vertices[v].inputs.size());
    if (waiting[v] == 0) order.push_back(v);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    derive(order[i]);
    for (const int consumer : consumers[order[i]]) {
      if (--waiting[consumer] == 0) order.push_back(consumer);
    }
  }
  for (int v = 0; v < graph.vertices.size(); ++v) {
    if (waiting[v] > 0) fail("the graph has a cycle through {}", quote(graph.vertices[v].node->name));
  }
}

Guard Guards::of(Port port) const {
  const int predicate = predicate_of_[port.vertex];
  if (predicate == kNone) return guards_[port.vertex];
  if (graph_.vertices[port.vertex].role == Role::Merge) {
    return port.output == kMergeIsLive ? guards_[port.vertex]
                                       : both(guards_[port.vertex], {{predicate, true}});
  }
  if (port.output == kControl) return guards_[port.vertex];
  return both(guards_[port.vertex], {{predicate, port.output == 1}});
}

void Guards::derive(int v) {
  const Vertex& vertex = graph_.vertices[v];
  if (vertex.role == Role::Source) return;
  if (vertex.role == Role::Merge) return derive_merge(v);

  for (const Port input : vertex.inputs) guards_[v] = both(guards_[v], of(input));
  if (vertex.node->op == "ControlTrigger") {
    // It runs even if its inputs are dead, but still belongs to the body of their loop.
    std::erase_if(guards_[v], [&](Literal literal) {
      return graph_.vertices[source(literal.predicate).vertex].node->op != "LoopCond";
    });
  }
  if (guards_[v].size() > kMaxNesting) {
    unsupported("{} is inside more than {} conditionals", quote(vertex.node->name), kMaxNesting);
  }
  if (vertex.role == Role::Switch) {
    // tf.cond tests its predicate both directly and through an Identity.
    Port source = vertex.inputs[1];
    for (;;) {
      const Vertex& from = graph_.vertices[source.vertex];
      if (from.role != Role::Op || from.node->op != "Identity" || from.inputs.empty()) break;
      source = from.inputs[0];
    }
    predicate_of_[v] = number(source);
  }
}

void Guards::derive_merge(int v) {
  std::vector<Guard> cases;
  for (const Port input : graph_.vertices[v].inputs) {
    if (input.output == kControl) continue;  // A dead control input does not stop a Merge.
    Guard guard = of(input);
    for (size_t i = 0; i < cases.size();) {
      if (!is_covered(cases[i], guard)) {
        ++i;
        continue;
      }
      guard = common(cases[i], guard);
      cases.erase(cases.begin() + static_cast<ptrdiff_t>(i));
      i = 0;
    }
    cases.push_back(std::move(guard));
  }
  guards_[v] = cases[0];
  for (const Guard& guard : cases) guards_[v] = common(guards_[v], guard);
  if (cases.size() > 1) predicate_of_[v] = number({v, kMergeIsLive});
}

int Guards::number(Port source) {
  const auto [found, is_new] = numbers_.emplace(source, predicate_count());
  if (is_new) sources_.push_back(source);
  return found->second;
}

}  // namespace thaw::tf
