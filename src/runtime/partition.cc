#include "runtime/partition.h"

#include <algorithm>

namespace thaw::runtime {
namespace {

using ir::Kind;
using Nodes = std::vector<const ir::Node*>;

template <class Predicate>
bool any_type(const ir::Node& node, Predicate holds) {
  return std::ranges::any_of(node.types, holds) || std::ranges::any_of(node.inputs, holds, &ir::Value::type);
}

bool has_lists(const ir::Node& node) { return any_type(node, std::mem_fn(&ir::Type::is_list)); }
bool is_static(const ir::Node& node) { return !any_type(node, std::not_fn(&ir::Type::is_static)); }

// Anything lighter takes the CPU less time than sending its operands would. A Host op that an accelerator
// accepts is meant for it.
bool is_worth_sending(const ir::Node* node) {
  return is_heavy(node->kind()) || node->kind() == Kind::Host ||
         std::ranges::any_of(node->regions, [](const ir::GraphPtr& region) {
           return std::ranges::any_of(region->nodes, is_worth_sending, &std::unique_ptr<ir::Node>::get);
         });
}

// Later nodes' types rest on what is known of its elements, and a piece's results would hide that.
bool is_shape_arithmetic(const ir::Node& node) {
  return std::ranges::any_of(node.known, is_integer, &Tensor::dtype) ||
         std::ranges::any_of(node.partly_known, [](const auto& element) { return element.has_value(); });
}

// Sure to be static once its operands are, so that splitting a piece again makes progress.
bool starts_dynamic_piece(const ir::Node& node) {
  return (node.kind() == Kind::Conv || node.kind() == Kind::MatMul) && !is_static(node);
}

bool continues_dynamic_piece(const ir::Node& node) {
  constexpr Kind kOpaque[] = {Kind::If, Kind::While, Kind::NonZero, Kind::Unique, Kind::Host};
  return node.is_pure() && !has_lists(node) && !is_shape_arithmetic(node) &&
         std::ranges::count(kOpaque, node.kind()) == 0;
}

// Makes a graph from copies of another's nodes. Unlike ir::replay, it keeps every type exactly as it is.
class Copier {
 public:
  explicit Copier(const ir::Graph& old) : copies_(old.value_count) {}

  void add_param(ir::Value old) {
    ir::Node param{
        .op = ir::Param{old.type()}, .types = {old.type()}, .partly_known = old.node->partly_known};
    if (old.constant()) param.known = {*old.constant()};
    graph_->params.push_back(copies_[old.id()] = append(std::move(param)).result());
  }

  // The node's inputs are values of the old graph, and it computes `results` of that graph.
  void add(ir::Node node, const ir::Values& results) {
    for (ir::Value& input : node.inputs) input = copy_of(input);
    const ir::Node& added = append(std::move(node));
    for (int i = 0; i < std::ssize(results); ++i) copies_[results[i].id()] = added.result(i);
  }

  bool has(ir::Value old) const { return static_cast<bool>(copies_[old.id()]); }

  ir::GraphPtr finish(const ir::Values& results, int capture_count = 0) {
    for (ir::Value result : results) graph_->results.push_back(copy_of(result));
    graph_->capture_count = capture_count;
    return std::move(graph_);
  }

 private:
  // Constants are copied only to where they are used.
  ir::Value copy_of(ir::Value old) {
    if (has(old)) return copies_[old.id()];
    return copies_[old.id()] = append({.op = ir::Const{*old.constant()}, .types = {old.type()}}).result();
  }

  const ir::Node& append(ir::Node node) {
    node.graph = graph_.get();
    node.id = static_cast<int>(graph_->nodes.size());
    node.first_value_id = graph_->value_count;
    graph_->value_count += static_cast<int>(node.types.size());
    return *graph_->nodes.emplace_back(std::make_unique<ir::Node>(std::move(node)));
  }

  std::shared_ptr<ir::Graph> graph_ = std::make_shared<ir::Graph>();
  ir::Values copies_;  // By the old value's id.
};

struct Context {
  const Accelerator& accelerator;
  const std::string& label;
  FunctionRef<Offload(const Piece&)> prepare;
  std::vector<Refusal> refusals;
};

// Gathers nodes into an open piece, until the CPU needs one of its results.
class Splitter {
 public:
  Splitter(Context& context, const ir::Graph& graph)
      : context_(context),
        graph_(graph),
        rest_(graph),
        uses_left_(ir::count_uses(graph)),
        is_open_(graph.nodes.size()) {}

  ir::GraphPtr run() && {
    for (ir::Value param : graph_.params) rest_.add_param(param);
    for (const auto& node : std::span(graph_.nodes).subspan(graph_.params.size())) {
      if (node->kind() != Kind::Const) place(*node);
    }
    close();
    return rest_.finish(graph_.results, graph_.capture_count);
  }

 private:
  void place(const ir::Node& node) {
    if (!open_.empty() && !open_is_static_ && continues_dynamic_piece(node)) return join(node);
    if (starts_dynamic_piece(node)) {
      close();
      open_is_static_ = false;
      return join(node);
    }
    std::string reason = objection(context_.accelerator, node);
    if (reason.empty() && is_shape_arithmetic(node)) reason = "it works out a shape";
    if (reason.empty()) {
      if (!open_is_static_) close();
      return join(node);
    }
    // Otherwise the node can go ahead of the piece, and leave it open.
    if (!node.is_pure() ||
        std::ranges::any_of(node.inputs, [&](ir::Value x) { return is_open_[x.node->id]; }))
      close();
    keep(node, std::move(reason));
  }

  void join(const ir::Node& node) {
    open_.push_back(&node);
    is_open_[node.id] = true;
  }

  void keep(const ir::Node& node, std::string reason) {
    context_.refusals.push_back({&node, std::move(reason)});
    ir::Node copy = node;
    if (node.kind() != Kind::Composite) {
      for (ir::GraphPtr& region : copy.regions) region = Splitter(context_, *region).run();
    }
    rest_.add(std::move(copy), results_of(node));
  }

  void close() {
    if (const auto heavy = std::ranges::find_if(open_, is_worth_sending); heavy != open_.end()) {
      send_away(**heavy);
    } else {
      for (const ir::Node* node : open_) keep(*node, "too little work to be worth a transfer");
    }
    for (const ir::Node* node : open_) is_open_[node->id] = false;
    open_.clear();
    open_is_static_ = true;
  }

  void send_away(const ir::Node& namesake) {
    Copier piece(graph_);
    ir::Values arguments, results;
    for (const ir::Node* node : open_) {
      for (ir::Value input : node->inputs) {
        if (is_open_[input.node->id]) {
          --uses_left_[input.id()];
        } else if (!input.constant() && !piece.has(input)) {
          piece.add_param(arguments.emplace_back(input));
        }
      }
    }
    std::vector<ir::Type> types;
    for (const ir::Node* node : open_) {
      const ir::Values own = results_of(*node);
      piece.add(*node, own);
      for (ir::Value result : own) {
        if (uses_left_[result.id()] > 0) types.push_back(results.emplace_back(result).type());
      }
    }
    const bool writes = std::ranges::any_of(open_, &ir::Node::has_side_effects);
    const ir::Host host{context_.label, [types](std::span<const ir::Type>) { return types; },
                        context_.prepare({piece.finish(results), open_is_static_}),
                        writes ? ir::Host::Effect::Writes : ir::Host::Effect::Reads};
    const ir::Origin origin{namesake.origin ? namesake.origin->name : "", context_.label};
    rest_.add({host, arguments, types, {}, std::make_shared<ir::Origin>(origin)}, results);
  }

  Context& context_;
  const ir::Graph& graph_;
  Copier rest_;
  std::vector<int> uses_left_;  // By value id: the uses outside the value's own piece.
  Nodes open_;
  bool open_is_static_ = true;
  std::vector<bool> is_open_;  // By node id.
};

}  // namespace

std::string objection(const Accelerator& accelerator, const ir::Node& node) {
  if (node.kind() == Kind::Param || node.kind() == Kind::Const) return {};
  if (has_lists(node)) return "it uses a list";
  return is_static(node) ? accelerator.objection(node) : "its shapes depend on data";
}

Partition partition(const ir::Graph& graph, const Accelerator& accelerator, const std::string& label,
                    FunctionRef<Offload(const Piece&)> prepare) {
  Context context{accelerator, label, prepare};
  ir::GraphPtr rest = Splitter(context, graph).run();
  return {std::move(rest), std::move(context.refusals)};
}

}  // namespace thaw::runtime
