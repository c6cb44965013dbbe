#include "frontends/tensorflow/import/outline.h"

#include <set>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::tf {
namespace {

using Role = Vertex::Role;
constexpr int kNone = Guards::kNone;

// Turns sets of vertices into steps, given the values of the predicates that enclosing steps have tested.
class Scheduler {
 public:
  struct Use {
    int consumer;  // kNone for a result of the graph or of a loop.
    int output;
  };

  Scheduler(const Subgraph& graph, const Guards& guards)
      : graph_(graph), guards_(guards), uses_(graph.vertices.size()), values_(guards.predicate_count()) {
    const auto use = [&](Port port, int consumer) { uses_[port.vertex].push_back({consumer, port.output}); };
    for (int v = 0; v < graph.vertices.size(); ++v) {
      const Vertex& vertex = graph.vertices[v];
      for (const Port input : vertex.inputs) use(input, v);
      if (vertex.role == Role::Switch) use(guards.source(guards.predicate_of(v)), v);
      if (vertex.back_edge.vertex >= 0) use(vertex.back_edge, kNone);
    }
    for (const Frame& frame : graph.frames) {
      for (const Port exit : frame.exits) use(exit, kNone);
    }
    for (const Port result : graph.results) use(result, kNone);
  }

  const Vertex& vertex(int v) const { return graph_.vertices[v]; }
  const std::vector<Use>& uses(int v) const { return uses_[v]; }

  Statements order(const std::vector<int>& vertices);

  bool is_dead(int v) const { return is_false(guards_.of(v)); }

  // The first predicate that must be tested before the vertex can run, or kNone.
  int awaited(int v) const {
    if (vertex(v).role != Role::Merge) return first_untested(guards_.of(v));
    if (live_input(v) != kNone) return kNone;
    int first = kNone;
    for (const Port input : vertex(v).inputs) {
      const Guard guard = guards_.of(input);
      if (input.output == kControl || is_false(guard)) continue;
      const int predicate = first_untested(guard);
      if (first == kNone || predicate < first) first = predicate;
    }
    return first;
  }

  // Whether the vertex is a Merge that ends the predicate's conditional.
  bool closes(int v, int predicate) const { return first_untested(guards_.of(v)) != predicate; }

  Statement step_for(int v) {
    Statement step{v};
    if (vertex(v).role == Role::Merge) step.live_input = live_input(v);
    if (vertex(v).role == Role::Loop) step.iteration = iteration_for(v);
    return step;
  }

  Statement step_for(int predicate, const std::vector<int>& cluster) {
    Statement step{cluster.back()};
    step.conditional = std::make_unique<Conditional>();
    step.conditional->predicate = guards_.source(predicate);
    step.conditional->exports = exports_of(cluster);
    for (const bool value : {false, true})
      step.conditional->sides[value] = order({predicate, value}, cluster);
    return step;
  }

 private:
  bool is_false(const Guard& guard) const {
    return std::ranges::any_of(guard,
                               [&](Literal literal) { return values_[literal.predicate] == !literal.value; });
  }

  int first_untested(const Guard& guard) const {
    for (const Literal literal : guard) {
      if (!values_[literal.predicate]) return literal.predicate;
    }
    return kNone;
  }

  int live_input(int merge) const {
    const std::vector<Port>& inputs = vertex(merge).inputs;
    for (int i = 0; i < inputs.size() && inputs[i].output != kControl; ++i) {
      const Guard guard = guards_.of(inputs[i]);
      if (!is_false(guard) && first_untested(guard) == kNone) return i;
    }
    return kNone;
  }

  Statements order(Literal assumed, const std::vector<int>& vertices) {
    values_[assumed.predicate] = assumed.value;
    Statements steps = order(vertices);
    values_[assumed.predicate].reset();
    return steps;
  }

  // The outputs of the cluster that are read outside it, and the predicates that say whether they are live.
  std::vector<Port> exports_of(const std::vector<int>& cluster) const {
    const std::unordered_set<int> inside(cluster.begin(), cluster.end());
    std::set<Port> exports;
    for (const int v : cluster) {
      for (const Use use : uses_[v]) {
        if (inside.contains(use.consumer) || !exports.insert({v, use.output}).second) continue;
        for (const Literal literal : guards_.of({v, use.output})) {
          const Port source = guards_.source(literal.predicate);
          if (inside.contains(source.vertex)) exports.insert(source);
        }
      }
    }
    return {exports.begin(), exports.end()};
  }

  [[noreturn]] void refuse_loop(int v) const {
    unsupported("the while loop around {} does not have the form that tf.while_loop gives it",
                quote(vertex(v).node->name));
  }

  // The literal under which the frame repeats: its back edges' whole guard, and the opposite of its exits'.
  Literal repetition_of(const Frame& frame) const {
    if (frame.merges.empty()) refuse_loop(frame.enters[0]);
    const Guard repeats = guards_.of(vertex(frame.merges[0]).back_edge);
    if (repeats.size() != 1) refuse_loop(frame.merges[0]);
    for (const int merge : frame.merges) {
      if (guards_.of(vertex(merge).back_edge) != repeats) refuse_loop(merge);
    }
    for (const Port exit : frame.exits) {
      if (guards_.of(exit) != Guard{{repeats[0].predicate, !repeats[0].value}}) refuse_loop(exit.vertex);
    }
    return repeats[0];
  }

  std::unique_ptr<WhileLoop> iteration_for(int loop) {
    const Frame& frame = graph_.frames[vertex(loop).frame];
    const Literal repeats = repetition_of(frame);
    std::vector<int> head;
    std::vector<int> rest;
    for (const int v : frame.members) {
      const bool follows_test =
          guards_.predicate_of(v) == repeats.predicate ||
          std::ranges::any_of(guards_.of(v), [&](Literal l) { return l.predicate == repeats.predicate; });
      (follows_test ? rest : head).push_back(v);
    }

    const std::unordered_set<int> in_head(head.begin(), head.end());
    std::set<Port> shared;
    for (const int v : rest) {
      for (const Use use : uses_[v]) {
        if (in_head.contains(use.consumer)) refuse_loop(use.consumer);
      }
      std::vector<Port> inputs = vertex(v).inputs;
      if (vertex(v).role == Role::Switch) {
        if (guards_.predicate_of(v) == repeats.predicate) {
          inputs.resize(1);
        } else {
          inputs.push_back(guards_.source(guards_.predicate_of(v)));
        }
      }
      for (const Port input : inputs) {
        if (input.output != kControl && in_head.contains(input.vertex)) shared.insert(input);
      }
    }

    auto iteration = std::make_unique<WhileLoop>();
    iteration->predicate = guards_.source(repeats.predicate);
    iteration->repeats_on = repeats.value;
    iteration->head = order(head);
    iteration->body = order(repeats, rest);
    iteration->tail = order({repeats.predicate, !repeats.value}, rest);
    iteration->shared.assign(shared.begin(), shared.end());
    return iteration;
  }

  const Subgraph& graph_;
  const Guards& guards_;
  std::vector<std::vector<Use>> uses_;
  std::vector<std::optional<bool>> values_;  // By predicate.
  int depth_ = 0;
};

// Orders one set of vertices. One that awaits a predicate is parked, which lets those behind it that await
// the same predicate be parked too. When nothing else can run, the parked ancestors of the Merges that have
// been reached become one conditional. What they share with a later conditional on the same predicate is
// exported from the first, so that no graph is too irregular and no node runs twice.
class Sequencer {
 public:
  Sequencer(Scheduler& scheduler, const std::vector<int>& vertices) : scheduler_(scheduler) {
    for (const int v : vertices) {
      if (!scheduler.is_dead(v)) states_[v].awaited = scheduler.awaited(v);
    }
    for (const auto& [v, state] : states_) for_consumers(v, [](int, State& consumer) { ++consumer.waiting; });
    for (const auto& [v, state] : states_) {
      if (state.waiting == 0) arrive(v);
    }
  }

  Statements run() && {
    for (;;) {
      if (!ready_.empty()) {
        run_first(ready_);
      } else if (!closing_.empty()) {
        const int predicate = states_[*closing_.begin()].awaited;
        run_conditional(predicate, std::exchange(closers_[predicate], {}));
      } else if (!writers_.empty()) {
        run_first(writers_);
      } else if (!parked_.empty()) {
        const int predicate = states_[*parked_.begin()].awaited;
        run_conditional(predicate, std::exchange(parked_on_[predicate], {}));
      } else {
        return std::move(steps_);
      }
    }
  }

 private:
  struct State {
    int awaited = kNone;
    int waiting = 0;
  };

  template <class Visit>
  void for_consumers(int v, Visit visit) {
    for (const Scheduler::Use use : scheduler_.uses(v)) {
      if (const auto found = states_.find(use.consumer); found != states_.end())
        visit(found->first, found->second);
    }
  }

  void arrive(int v) {
    if (states_[v].awaited != kNone) {
      ready_.insert(v);
    } else {
      // Where no edge says which comes first, a read sees the value from before the write.
      (writes_variable(*scheduler_.vertex(v).node) ? writers_ : ready_).insert(v);
    }
  }

  void run_first(std::set<int>& queue) {
    const int v = queue.extract(queue.begin()).value();
    const int predicate = states_[v].awaited;
    if (predicate == kNone) {
      steps_.push_back(scheduler_.step_for(v));
      return for_consumers(v, [&](int c, State& consumer) { release(c, consumer); });
    }
    parked_.insert(v);
    parked_on_[predicate].push_back(v);
    if (scheduler_.closes(v, predicate)) {
      closing_.insert(v);
      closers_[predicate].push_back(v);
    }
    for_consumers(v, [&](int c, State& consumer) {
      if (consumer.awaited == predicate) release(c, consumer);
    });
  }

  void release(int v, State& state) {
    if (--state.waiting == 0) arrive(v);
  }

  void run_conditional(int predicate, std::vector<int> roots) {
    std::vector<int> cluster;
    while (!roots.empty()) {
      const int v = roots.back();
      roots.pop_back();
      if (parked_.erase(v) == 0) continue;
      closing_.erase(v);
      cluster.push_back(v);
      for (const Port input : scheduler_.vertex(v).inputs) roots.push_back(input.vertex);
    }
    std::ranges::sort(cluster);
    steps_.push_back(scheduler_.step_for(predicate, cluster));
    for (const int v : cluster) {
      for_consumers(v, [&](int c, State& consumer) {
        if (consumer.awaited != predicate) release(c, consumer);
      });
    }
  }

  Scheduler& scheduler_;
  std::unordered_map<int, State> states_;
  std::set<int> ready_;
  std::set<int> writers_;
  std::set<int> parked_;
  std::set<int> closing_;
  std::unordered_map<int, std::vector<int>> parked_on_;  // By predicate, as is the next.
  std::unordered_map<int, std::vector<int>> closers_;
  Statements steps_;
};

Statements Scheduler::order(const std::vector<int>& vertices) {
  if (++depth_ > kMaxNesting) unsupported("loops and conditionals are nested more than {} deep", kMaxNesting);
  Statements steps = Sequencer(*this, vertices).run();
  --depth_;
  return steps;
}

}  // namespace

Outline make_outline(const NodeIndex& index, std::span<const Endpoint> feeds,
                     std::span<const Endpoint> fetches) {
  Outline outline{prune(index, feeds, fetches)};
  recover_loops(outline.graph);
  const Guards guards(outline.graph);
  Scheduler scheduler(outline.graph, guards);
  outline.steps = scheduler.order(outline.graph.members);

  for (const Port result : outline.graph.results) {
    auto& guard = outline.result_guards.emplace_back();
    for (const Literal literal : guards.of(result))
      guard.emplace_back(guards.source(literal.predicate), literal.value);
  }
  for (int v = 0; v < outline.graph.vertices.size(); ++v) {
    std::vector<int>& used = outline.used_outputs.emplace_back();
    for (const Scheduler::Use use : scheduler.uses(v)) used.push_back(use.output);
    std::ranges::sort(used);
    used.erase(std::unique(used.begin(), used.end()), used.end());
  }
  return outline;
}

bool is_read_only_flat(const Subgraph& graph, int vertex) {
  std::set<int> shaped_by_it = {vertex};
  for (int reader = 0; reader < std::ssize(graph.vertices); ++reader) {
    const Vertex& current = graph.vertices[reader];
    for (int position = 0; position < std::ssize(current.inputs); ++position) {
      const Port input = current.inputs[position];
      if (input.output == kControl || !shaped_by_it.contains(input.vertex)) continue;
      if (current.role != Vertex::Role::Op) return false;
      const NodeDef& node = *current.node;
      if (position == 0 && has_op(node, "Reshape Size")) continue;
      const Attribute* batch = find_attribute(node, "batch_dims");
      const bool picks = position == 1 && has_op(node, "Gather GatherV2 ResourceGather") &&
                         (!batch || batch->integers == Shape{0});
      if (!picks && !has_op(node, "Identity Cast")) return false;
      shaped_by_it.insert(reader);
    }
  }
  return std::ranges::none_of(graph.results,
                              [&](Port result) { return shaped_by_it.contains(result.vertex); });
}

bool writes_variable(const NodeDef& node) {
  std::string_view op = node.op;
  if (op.starts_with("Resource")) op.remove_prefix(std::string_view("Resource").size());
  if (op == "ScatterNd" || op == "ScatterNdNonAliasingAdd") return false;
  return op.starts_with("Assign") || op.starts_with("Apply") || op.starts_with("SparseApply") ||
         op.starts_with("Scatter") || op == "StridedSliceAssign" || op == "CountUpTo";
}

}  // namespace thaw::tf
