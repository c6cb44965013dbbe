#include "backends/cpu/fusion.h"

#include "backends/cpu/attention_match.h"
#include "backends/cpu/layer_match.h"
#include "backends/cpu/quantized_match.h"
#include "backends/cpu/registry.h"
#include "backends/cpu/row_match.h"

namespace thaw::cpu {
namespace {

using Nodes = std::vector<const ir::Node*>;

bool is_static(const ir::Node& node) { return all_types(node, std::mem_fn(&ir::Type::is_static)); }

bool is_layer(const ir::Node& node) {
  return is_one_of(node.kind(), ir::Kind::Conv, ir::Kind::MatMul, ir::Kind::Pool);
}

// The interpreter changes a tensor of unknown size where it lies, and a plan would copy all of it in each
// turn of a loop. That matters little if the tensor has only just been filled.
bool updates_in_place(const ir::Node& node) {
  if (node.kind() != ir::Kind::Scatter) return node.kind() == ir::Kind::UpdateSlice;
  const ir::Value target = node.inputs[0];
  const bool is_fresh = target.node->kind() == ir::Kind::Broadcast || is_pointwise(target.node->kind());
  return !target.type().is_static() && !is_fresh;
}

// Worth planning for each shape, and sure to be static once its inputs are.
bool starts_deferral(const ir::Node& node) {
  using enum ir::Kind;
  const bool has_kernel =
      is_layer(node) || is_pointwise(node.kind()) || is_composite(node, ir::CompositeFn::Softmax) ||
      is_one_of(node.kind(), Reduce, ArgReduce, Cumulative, Gather, GatherNd, Scatter, Transpose);
  return has_kernel && !is_static(node) && !updates_in_place(node) &&
         all_types(node, [](const ir::Type& type) { return is_plain(type.dtype); });
}

// A stretch without layers may run on the interpreter, so it takes no work that is known to be large.
bool is_light(const ir::Node& node) {
  constexpr int64_t kSmall = 64;
  if (!is_static(node)) return !is_heavy(node.kind()) && !updates_in_place(node);
  return node.kind() == ir::Kind::Const ||
         all_types(node, [](const ir::Type& type) { return element_count(type.shape) <= kSmall; });
}

bool continues_deferral(const ir::Node& node) {
  switch (node.kind()) {
    case ir::Kind::Param:
    case ir::Kind::If:
    case ir::Kind::While:
    case ir::Kind::NonZero:
    case ir::Kind::Unique:
    case ir::Kind::Host: return false;
    default: return node.is_pure() && all_types(node, [](const ir::Type& type) { return !type.is_list(); });
  }
}

class Fuser {
 public:
  Fuser(Context& context, const ir::Graph& graph, Uses& uses)
      : context_(context), nodes_(graph.nodes), uses_(uses), steps_(nodes_.size()) {}

  std::vector<StepPtr> run() && {
    for (size_t id = 0; id < nodes_.size(); ++id) {
      if (uses_.is_free(*nodes_[id]) && starts_deferral(*nodes_[id])) defer_from(id);
    }
    match_each([&](const ir::Node& node) -> StepPtr {
      std::optional<Attention> attention = match_attention(node, uses_);
      return attention ? make_attention_step(context_, std::move(*attention))
                       : match_scatter(context_, node, uses_);
    });
    chain(match_layers());
    group_pointwise();
    return std::move(steps_);
  }

 private:
  void match_each(FunctionRef<StepPtr(const ir::Node&)> match) {
    for (const auto& node : nodes_) {
      if (StepPtr step = uses_.is_free(*node) ? match(*node) : nullptr)
        steps_[step->outputs.empty() ? node->id : step->outputs[0].value.node->id].swap(step);
    }
  }

  // A scatter can read a gather's rows where they lie only if the two are planned together.
  void take_gathers_of_updates(Nodes& stretch) const {
    Nodes gathers;
    for (const ir::Node* node : stretch) {
      if (node->kind() != ir::Kind::Scatter) continue;
      const ir::Node& source = *node->inputs[2].node;
      if (source.kind() == ir::Kind::Gather && source.id < stretch.front()->id && is_static(source) &&
          uses_.is_free(source) && uses_.count(source.result()) == 1 && can_wait(source, uses_)) {
        gathers.push_back(&source);
      }
    }
    stretch.insert(stretch.begin(), gathers.begin(), gathers.end());
  }

  void defer_from(size_t id) {
    Nodes stretch;
    const bool has_layers = is_layer(*nodes_[id]);
    for (; id < nodes_.size() && continues_deferral(*nodes_[id]) && (has_layers || is_light(*nodes_[id]));
         ++id) {
      if (nodes_[id]->kind() != ir::Kind::Const) stretch.push_back(nodes_[id].get());
    }
    while (is_static(*stretch.back())) stretch.pop_back();
    take_gathers_of_updates(stretch);

    const int last = stretch.back()->id;
    ir::Values results;
    for (const ir::Node* node : stretch) {
      uses_.take(*node);
      for (int i = 0; i < std::ssize(node->types); ++i) {
        const auto inside = std::ranges::count_if(uses_.readers(node->result(i)),
                                                  [&](auto* reader) { return reader->id <= last; });
        if (inside < uses_.count(node->result(i))) results.push_back(node->result(i));
      }
    }
    steps_[last] = make_deferred_step(context_, stretch, results);
  }

  // By the id of their outputs' nodes.
  std::vector<std::optional<BoundLayer>> match_layers() {
    std::vector<std::optional<BoundLayer>> layers(nodes_.size());
    const auto keep = [&](std::optional<BoundLayer> bound) {
      if (bound) layers[bound->output.node->id].swap(bound);
    };
    // Backwards, so that where two layers are added, the later one adds the earlier as its residual.
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (uses_.is_free(**node)) keep(match_layer(context_, **node, uses_));
      if (uses_.is_free(**node)) keep(match_byte_layer(context_, **node, uses_));
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (StepPtr step = uses_.is_free(**node) ? match_computed_layer(context_, **node, uses_) : nullptr)
        steps_[step->outputs[0].value.node->id].swap(step);
    }
    match_each([&](const ir::Node& node) -> StepPtr {
      const std::optional<RowGroup> group = match_rows(node, uses_);
      return group ? make_row_step(context_, *group) : nullptr;
    });
    for (const auto& node : nodes_) {
      if (uses_.is_free(*node)) keep(match_affine(context_, *node, uses_));
    }
    return layers;
  }

  void chain(std::vector<std::optional<BoundLayer>> layers) {
    std::vector<std::vector<BoundLayer>> chains(nodes_.size());
    for (size_t id = 0; id < layers.size(); ++id) {
      if (!layers[id]) continue;
      std::vector<BoundLayer>& before = chains[layers[id]->input.node->id];
      if (!before.empty() && uses_.count(layers[id]->input) == 1 &&
          should_extend_chain(context_, before, *layers[id]->layer)) {
        chains[id].swap(before);
      }
      chains[id].push_back(std::move(*layers[id]));
    }
    for (size_t id = 0; id < chains.size(); ++id) {
      if (chains[id].empty()) continue;
      steps_[id] = chains[id].size() == 1 ? make_layer_step(std::move(chains[id][0]))
                                          : make_chain_step(context_, std::move(chains[id]));
    }
  }

  // Backwards: a node joins the group that holds all its readers, if it has that group's shape.
  void group_pointwise() {
    std::vector<Nodes> groups(nodes_.size());  // By the id of the last node.
    std::vector<int> group_of(nodes_.size(), -1);
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) {
      const ir::Node& node = **it;
      if (!uses_.is_free(node) || !is_pointwise(node.kind()) || !suits_kernels(node)) continue;
      const Nodes& readers = uses_.readers(node.result());
      const int group = readers.empty() ? -1 : group_of[readers[0]->id];
      const bool joins =
          group >= 0 && std::ssize(readers) == uses_.count(node.result()) &&
          std::ranges::all_of(readers, [&](auto* reader) { return group_of[reader->id] == group; }) &&
          groups[group].size() < PointwiseChain::kMaxNodes &&
          nodes_[group]->types[0].shape == node.types[0].shape;
      group_of[node.id] = joins ? group : node.id;
      groups[group_of[node.id]].push_back(&node);
      uses_.take(node);
    }
    for (size_t id = 0; id < groups.size(); ++id) {
      std::ranges::reverse(groups[id]);
      if (!groups[id].empty()) steps_[id] = make_pointwise_step(groups[id], uses_);
    }
  }

  Context& context_;
  const std::vector<std::unique_ptr<ir::Node>>& nodes_;
  Uses& uses_;
  std::vector<StepPtr> steps_;
};

}  // namespace

std::vector<StepPtr> fuse(Context& context, const ir::Graph& graph, Uses& uses) {
  return Fuser(context, graph, uses).run();
}

}  // namespace thaw::cpu
