// Removes what no result or effect needs.

#include <unordered_map>

#include "ir/builder.h"

namespace thaw::ir {
namespace {

void renumber(Graph& graph) {
  graph.value_count = 0;
  for (int id = 0; const auto& node : graph.nodes) {
    node->id = id++;
    node->first_value_id = graph.value_count;
    graph.value_count += static_cast<int>(node->types.size());
  }
}

template <class T>
void keep_where(std::vector<T>& items, const std::vector<bool>& keep) {
  size_t kept = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (keep[i]) std::swap(items[kept++], items[i]);
  }
  items.erase(items.begin() + kept, items.end());
}

bool has_optional_results(const Node& node) { return node.kind() == Kind::If || node.kind() == Kind::While; }

// Mark and sweep. One worklist spans all regions, so that a loop value which feeds only itself stays dead.
class Pruner {
 public:
  explicit Pruner(const Graph& root) {
    enter(root, nullptr, 0);
    pending_.insert(pending_.end(), root.results.begin(), root.results.end());
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      mark(value);
    }
  }

  // `own_params` says which to keep of the parameters that are not captures. Returns that for all of them.
  std::vector<bool> sweep(Graph& graph, std::vector<bool> own_params) {
    Marks& marks = marks_.at(&graph);
    std::vector<bool> params = std::move(own_params);
    for (size_t i = params.size(); i < graph.params.size(); ++i) {
      params.push_back(marks.values[i]);
      graph.capture_count -= !marks.values[i];
    }
    std::copy(params.begin(), params.end(), marks.nodes.begin());

    std::vector<int> new_index(graph.value_count);
    for (const auto& node : graph.nodes) {
      if (!marks.nodes[node->id]) continue;
      const auto first = marks.values.begin() + node->first_value_id;
      std::vector<bool> results(first, first + std::ssize(node->types));
      if (!has_optional_results(*node)) results.assign(results.size(), true);
      for (int i = 0, kept = 0; i < results.size(); kept += results[i++])
        new_index[node->first_value_id + i] = kept;
      if (!node->regions.empty()) sweep_regions(*node, results);
      for (Value& input : node->inputs) input.index = new_index[input.id()];
    }
    for (Value& result : graph.results) result.index = new_index[result.id()];
    keep_where(graph.params, params);
    keep_where(graph.nodes, marks.nodes);
    renumber(graph);
    return params;
  }

 private:
  struct Marks {
    std::vector<bool> nodes;
    std::vector<bool> values;
    const Node* owner;
    int region;
  };

  void enter(const Graph& graph, const Node* owner, int region) {
    marks_[&graph] = {std::vector<bool>(graph.nodes.size()), std::vector<bool>(graph.value_count), owner,
                      region};
    for (const auto& node : graph.nodes) {
      if (node->has_side_effects()) mark(*node);
    }
  }

  void mark(const Node& node) {
    auto&& is_marked = marks_.at(node.graph).nodes[node.id];
    if (is_marked) return;
    is_marked = true;
    for (int i = 0; i < node.regions.size(); ++i) enter(*node.regions[i], &node, i);
    const auto need = [&](std::span<const Value> values) {
      pending_.insert(pending_.end(), values.begin(), values.end());
    };
    if (node.kind() != Kind::While) need(node.operands());
    if (node.kind() == Kind::While || node.kind() == Kind::Composite) need(node.regions[0]->results);
  }

  void mark(Value value) {
    const Node& node = *value.node;
    Marks& marks = marks_.at(node.graph);
    if (marks.values[value.id()]) return;
    marks.values[value.id()] = true;
    mark(node);
    if (has_optional_results(node)) {
      pending_.push_back(node.kind() == Kind::If ? node.regions[0]->results[value.index]
                                                 : node.inputs[value.index]);
      pending_.push_back(node.regions[1]->results[value.index]);
    } else if (node.kind() == Kind::Param && marks.owner) {
      const int capture = node.id - static_cast<int>(node.graph->params.size()) + node.graph->capture_count;
      if (capture >= 0) {
        pending_.push_back(marks.owner->captures(marks.region)[capture]);
      } else if (marks.owner->kind() == Kind::While) {
        pending_.push_back(marks.owner->result(node.id));
      }
    }
  }

  void sweep_regions(Node& node, const std::vector<bool>& results) {
    const bool is_loop = node.kind() == Kind::While;
    std::vector<bool> inputs = is_loop ? results : std::vector<bool>(node.operands().size(), true);
    const std::vector<bool> own_params = node.kind() == Kind::If ? std::vector<bool>() : inputs;
    for (int i = 0; i < node.regions.size(); ++i) {
      auto& region = const_cast<Graph&>(*node.regions[i]);
      if (!is_loop || i == 1) keep_where(region.results, results);
      const std::vector<bool> params = sweep(region, own_params);
      inputs.insert(inputs.end(), params.begin() + std::ssize(own_params), params.end());
    }
    keep_where(node.inputs, inputs);
    keep_where(node.types, results);
    keep_where(node.known, results);
  }

  std::unordered_map<const Graph*, Marks> marks_;
  Values pending_;
};

}  // namespace

std::vector<bool> prune(Graph& graph) {
  std::ranges::stable_partition(graph.nodes, [](const auto& node) { return node->kind() == Kind::Param; });
  renumber(graph);
  return Pruner(graph).sweep(graph, std::vector<bool>(graph.params.size() - graph.capture_count, true));
}

}  // namespace thaw::ir
