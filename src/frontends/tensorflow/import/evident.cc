#include "frontends/tensorflow/import/evident.h"

#include <set>

#include "base/function_ref.h"
#include "frontends/tensorflow/import/outline.h"

namespace thaw::tf {
namespace {

using Set = std::vector<bool>;  // By a node's position in the file.

bool is_in_scope(std::string_view name, std::string_view scope) {
  for (size_t begin = 0, slash = 0; slash != std::string_view::npos; begin = slash + 1) {
    slash = name.find('/', begin);
    const std::string_view part = name.substr(begin, slash - begin);
    // TensorFlow numbers a scope that is used again: "gradients_1".
    const bool is_match =
        part == scope || (part.starts_with(scope) && part[scope.size()] == '_' &&
                          part.find_first_not_of("0123456789", scope.size() + 1) == part.npos);
    if (is_match && slash != std::string_view::npos) return true;
  }
  return false;
}

bool is_training(const NodeDef& node) {
  return (writes_variable(node) && node.op.find("Apply") != std::string::npos) ||
         is_in_scope(node.name, "gradients") || node.op.ends_with("CrossEntropyWithLogits");
}

bool is_machinery(const NodeDef& node) {
  const auto mentions = [&](std::string_view word) { return node.op.find(word) != std::string::npos; };
  const Attribute* outputs = find_attribute(node, "Tout");
  return is_training(node) || mentions("Summary") || mentions("Enqueue") || mentions("QueueClose") ||
         mentions("InitializeTable") || mentions("TableImport") || mentions("TableExport") ||
         node.op.starts_with("Save") || node.op.starts_with("Restore") || mentions("ShardedFile") ||
         is_in_scope(node.name, "save") ||
         has_op(node,
                "NoOp Assert PrintV2 MergeV2Checkpoints IsVariableInitialized VarIsInitializedOp "
                "MakeIterator") ||
         (outputs && outputs->types.empty());
}

bool is_variable(const NodeDef& node) { return has_op(node, "Variable VariableV2 VarHandleOp"); }

class Finder {
 public:
  explicit Finder(const NodeIndex& index)
      : index_(index),
        nodes_(index.graph().nodes),
        inputs_(nodes_.size()),
        consumers_(nodes_.size()),
        controls_(nodes_.size()) {
    for (int n = 0; n < nodes_.size(); ++n) {
      for (const std::string& name : nodes_[n].inputs) {
        const Endpoint input = index.resolve(name);
        if (!input.node) continue;
        const int source = static_cast<int>(input.node - nodes_.data());
        if (input.output == kControl) {
          controls_[source] = controls_[source] || nodes_[n].op != "NoOp";
          continue;
        }
        inputs_[n].push_back(source);
        consumers_[source].push_back(n);
      }
    }
  }

  std::vector<int> find() const {
    const auto is_input = [&](int n) {
      return is_placeholder(nodes_[n]) || ends_pipeline(index_, nodes_[n]);
    };
    const Set fed = spread(consumers_, select(is_input), true);
    const Set excluded = spread(consumers_, select([&](int n) { return is_machinery(nodes_[n]); }), false);
    const Set labelled = spread(consumers_, labels(fed), false);
    const Set enclosed = enclosed_nodes();
    const auto is_candidate = [&](int n) {
      return !excluded[n] && !labelled[n] && !enclosed[n] && !is_placeholder(nodes_[n]) && !is_stored(n) &&
             !writes_variable(nodes_[n]);
    };
    const auto is_unread = [&](int n) { return is_candidate(n) && consumers_[n].empty() && !controls_[n]; };
    // One that is read, but only by what is not a result.
    const auto is_last = [&](int n) {
      return is_candidate(n) && !consumers_[n].empty() &&
             std::ranges::all_of(consumers_[n], [&](int c) { return excluded[c] || labelled[c] || !fed[c]; });
    };

    const Set reached = spread(consumers_, fed, false);
    const Set unread = select([&](int n) { return is_unread(n) && reached[n]; });
    const bool has_exports = !list(select([&](int n) { return unread[n] && is_export(n); })).empty();
    const std::vector<int> meant = list(select([&](int n) {
      if (!unread[n] || is_export(n)) return bool(unread[n]);
      return fed[n] && !is_leftover(n) && !(has_exports && is_scoped(n) && nodes_[n].op != "Identity");
    }));
    if (!meant.empty()) return meant;
    const std::vector<int> predictions =
        predictions_behind(select([&](int n) { return is_last(n) && fed[n]; }));
    if (!predictions.empty()) return predictions;
    if (!list(unread).empty()) return list(unread);
    const std::vector<int> computed = list(select(is_unread));
    return !computed.empty() ? computed : list(select([&](int n) {
      return consumers_[n].empty() && !excluded[n] && !is_variable(nodes_[n]);
    }));
  }

  Set enclosed_nodes() const {
    std::vector<int> depths(nodes_.size());
    std::vector<int> waiting(nodes_.size());
    const auto is_back_edge = [&](int from) {
      return has_op(nodes_[from], "NextIteration RefNextIteration");
    };
    for (int n = 0; n < nodes_.size(); ++n)
      waiting[n] = static_cast<int>(std::ranges::count_if(inputs_[n], std::not_fn(is_back_edge)));
    std::vector<int> order = list(select([&](int n) { return waiting[n] == 0; }));
    for (size_t i = 0; i < order.size(); ++i) {
      const int n = order[i];
      if (has_op(nodes_[n], "Enter RefEnter Switch RefSwitch _SwitchN")) ++depths[n];
      if (has_op(nodes_[n], "Exit RefExit")) depths[n] -= 2;
      if (has_op(nodes_[n], "Merge RefMerge") && std::ranges::none_of(inputs_[n], is_back_edge)) --depths[n];
      depths[n] = std::max(depths[n], 0);
      if (is_back_edge(n)) continue;
      for (const int consumer : consumers_[n]) {
        depths[consumer] = std::max(depths[consumer], depths[n]);
        if (--waiting[consumer] == 0) order.push_back(consumer);
      }
    }
    return select([&](int n) { return depths[n] > 0; });
  }

 private:
  Set select(FunctionRef<bool(int)> test) const {
    Set set(nodes_.size());
    for (int n = 0; n < nodes_.size(); ++n) set[n] = test(n);
    return set;
  }

  static std::vector<int> list(const Set& set) {
    std::vector<int> members;
    for (int n = 0; n < set.size(); ++n) {
      if (set[n]) members.push_back(n);
    }
    return members;
  }

  // The set with all that the edges lead to from it. With `values_only`, knowing a shape does not count.
  Set spread(const std::vector<std::vector<int>>& edges, Set set, bool values_only) const {
    for (std::vector<int> stack = list(set); !stack.empty();) {
      const int n = stack.back();
      stack.pop_back();
      for (const int next : edges[n]) {
        if (set[next] || (values_only && has_op(nodes_[next], "Shape ShapeN Size Rank"))) continue;
        set[next] = true;
        stack.push_back(next);
      }
    }
    return set;
  }

  int skip_reads(int n) const {
    for (int hops = 0; hops < 4 && has_op(nodes_[n], "Identity ReadVariableOp Enter") && !inputs_[n].empty();
         ++hops) {
      n = inputs_[n][0];
    }
    return n;
  }

  bool is_stored(int n) const {
    return is_variable(nodes_[skip_reads(n)]) || nodes_[skip_reads(n)].op == "Const";
  }

  bool is_scoped(int n) const { return nodes_[n].name.find('/') != std::string::npos; }

  // The usual way to give a result a name.
  bool is_export(int n) const { return nodes_[n].op == "Identity" && !is_scoped(n); }

  // tf.while_loop gives every loop variable a node of its own, and the quantising tool leaves nodes behind.
  bool is_leftover(int n) const {
    const NodeDef& source = nodes_[skip_reads(n)];
    return source.op == "Exit" || (nodes_[n].op == "Identity" && has_op(source, "While StatelessWhile")) ||
           nodes_[n].name.find("_eightbit") != std::string::npos;
  }

  // In a graph that trains, the placeholders that never meet a weight, but in the loss or its gradient.
  Set labels(const Set& fed) const {
    if (std::ranges::none_of(nodes_, is_training)) return Set(nodes_.size());
    const Set backward = spread(consumers_, select([&](int n) { return is_training(nodes_[n]); }), false);
    const Set layers = select([&](int n) {
      return fed[n] && !backward[n] && !writes_variable(nodes_[n]) &&
             std::ranges::any_of(inputs_[n],
                                 [&](int input) { return is_variable(nodes_[skip_reads(input)]); });
    });
    if (list(layers).empty()) return layers;
    const Set features = spread(inputs_, layers, false);
    return select([&](int n) { return nodes_[n].op == "Placeholder" && !features[n]; });
  }

  // Steps back over what losses and metrics do to a prediction before they compare it with the labels.
  std::vector<int> predictions_behind(const Set& last) const {
    Set predictions(nodes_.size());
    for (int n : list(last)) {
      for (int hops = 0; hops < 8 && !inputs_[n].empty(); ++hops) {
        if (!has_op(nodes_[n],
                    "Reshape Log Neg Cast ArgMax Minimum Maximum ClipByValue ZerosLike GreaterEqual Select"))
          break;
        n = inputs_[n][0];
      }
      predictions[n] = !is_placeholder(nodes_[n]) && !is_stored(n);
    }
    Set earlier(nodes_.size());
    for (const int n : list(predictions)) {
      for (const int input : inputs_[n]) earlier[input] = true;
    }
    earlier = spread(inputs_, earlier, false);
    return list(select([&](int n) { return predictions[n] && !earlier[n]; }));
  }

  const NodeIndex& index_;
  const std::vector<NodeDef>& nodes_;
  std::vector<std::vector<int>> inputs_;  // Data edges only, as are the next.
  std::vector<std::vector<int>> consumers_;
  Set controls_;  // The nodes that others wait for.
};

}  // namespace

std::vector<Endpoint> evident_results(const NodeIndex& index) {
  std::vector<Endpoint> results;
  for (const int position : Finder(index).find()) {
    const NodeDef& node = index.graph().nodes[position];
    const bool has_incidental_outputs =
        node.op.starts_with("FusedBatchNorm") || has_op(node, "Merge RefMerge");
    const int count = has_incidental_outputs ? 1 : index.output_count(node);
    for (int output = 0; output < count; ++output) results.push_back({&node, output});
  }
  return results;
}

std::vector<bool> enclosed_nodes(const NodeIndex& index) { return Finder(index).enclosed_nodes(); }

bool ends_pipeline(const NodeIndex& index, const NodeDef& node) {
  const NodeDef* iterator =
      has_op(node, "IteratorGetNext IteratorGetNextSync") ? index.first_input(node) : nullptr;
  return node.op.starts_with("QueueDequeue") || (iterator && !iterator->op.starts_with("Anonymous"));
}

std::vector<Endpoint> pipeline_ends(const NodeIndex& index, std::span<const NodeDef* const> nodes) {
  if (std::ranges::any_of(nodes, [](const NodeDef* node) { return node->op.starts_with("QueueEnqueue"); }))
    return {};
  std::set<Endpoint> ends;
  for (const NodeDef* node : nodes) {
    for (const std::string& name : node->inputs) {
      const Endpoint input = index.resolve(name);
      if (input.node && input.output != kControl && ends_pipeline(index, *input.node)) ends.insert(input);
    }
  }
  return {ends.begin(), ends.end()};
}

std::vector<const NodeDef*> ancestors_of(const NodeIndex& index, std::span<const Endpoint> tensors) {
  const std::vector<NodeDef>& nodes = index.graph().nodes;
  Set reached(nodes.size());
  std::vector<const NodeDef*> stack;
  for (const Endpoint& tensor : tensors) stack.push_back(tensor.node);
  while (!stack.empty()) {
    const NodeDef* node = stack.back();
    stack.pop_back();
    if (!node || reached[node - nodes.data()]) continue;
    reached[node - nodes.data()] = true;
    for (const std::string& input : node->inputs) stack.push_back(index.resolve(input).node);
  }
  std::vector<const NodeDef*> ancestors;
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (reached[n]) ancestors.push_back(&nodes[n]);
  }
  return ancestors;
}

}  // namespace thaw::tf
