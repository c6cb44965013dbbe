#include "backends/cpu/attention_match.h"

#include "backends/cpu/step.h"

namespace thaw::cpu {
namespace {

using Nodes = std::vector<const ir::Node*>;

bool is_product(const ir::Node& node) {
  return node.kind() == ir::Kind::MatMul && node.types[0].dtype == DType::F32 && suits_kernels(node);
}

bool keeps_elements(const ir::Node& node) {
  return only_rearranges(node) && is_one_of(node.kind(), ir::Kind::Reshape, ir::Kind::Transpose);
}

// The nodes that lead from the scores to a softmax, which comes last. Empty if there is none.
Nodes path_to_softmax(const Uses& uses, ir::Value scores) {
  Nodes path;
  for (const ir::Node* next = uses.sole_reader(scores); next && path.size() <= PointwiseChain::kMaxNodes;
       next = uses.sole_reader(next->result())) {
    path.push_back(next);
    if (is_composite(*next, ir::CompositeFn::Softmax)) return path;
    const bool adjusts = PointwiseChain::supports(*next) && suits_kernels(*next) &&
                         next->types[0].dtype == DType::F32 &&
                         element_count(next->types[0].shape) == element_count(scores.shape());
    if (!adjusts && !keeps_elements(*next)) break;
  }
  return {};
}

// How something that is laid out as `view` at the start of the path is laid out at its end.
std::optional<View::Matrices> at_softmax(std::optional<View> view, std::span<const ir::Node* const> path) {
  for (const ir::Node* node : path) {
    if (view && keeps_elements(*node)) view = view->through(*node);
  }
  const ir::Value weights = path.back()->result();
  return view ? view->as_matrices(weights.dim(-2), weights.dim(-1)) : std::nullopt;
}

bool match_adjustments(ir::Value scores, std::span<const ir::Node* const> path, Attention& attention) {
  const auto last =
      std::find_if(path.rbegin(), path.rend(), [](auto* node) { return is_pointwise(node->kind()); });
  if (last == path.rend()) return true;
  for (const ir::Value input : attention.adjust.emplace(std::span(path.begin(), last.base())).inputs()) {
    ViewedMatrices& adjustment = attention.adjustments.emplace_back();
    for (size_t i = 0; input != scores && i < path.size(); ++i) {
      if (std::ranges::count(path[i]->inputs, input) == 0) continue;
      const View dense(element_count(input.shape()));
      const auto matrices =
          at_softmax(dense.broadcast(input.shape(), path[i]->types[0].shape), path.subspan(i));
      // A second use might see it transposed.
      if (!matrices || adjustment.value) return false;
      adjustment = {input, *matrices};
    }
  }
  return true;
}

}  // namespace

std::optional<Attention> match_attention(const ir::Node& node, Uses& uses) {
  // Constant weights are better packed once.
  if (!is_product(node) || node.inputs[1].constant()) return {};
  const ir::Value scores = node.result();
  Nodes nodes = path_to_softmax(uses, scores);
  if (nodes.empty() || nodes.back()->types[0].rank() < 2) return {};
  const ir::Value weights = nodes.back()->result();
  const int64_t count = element_count(weights.shape()), queries = weights.dim(-2), keys = weights.dim(-1);
  Attention attention{nodes.back(), count / queries / keys, queries, keys,
                      node.inputs[0].dim(node.op.get<ir::MatMul>().transpose_a ? -2 : -1)};

  // Keras multiplies the keys by the queries, and transposes that.
  const auto order = at_softmax(View(count), nodes);
  if (!order || order->batch.size() > 1 || (attention.batch > 1 && order->batch[0].stride != queries * keys))
    return {};
  const bool is_upright = scores.dim(-2) == queries && scores.dim(-1) == keys && order->column_stride == 1;
  const bool is_swapped = scores.dim(-2) == keys && scores.dim(-1) == queries && order->row_stride == 1;
  if ((!is_upright && !is_swapped) || !match_adjustments(scores, nodes, attention)) return {};

  const ir::Node* second = uses.sole_reader(weights);
  for (; second && second->kind() == ir::Kind::Reshape && only_rearranges(*second);
       second = uses.sole_reader(second->result())) {
    nodes.push_back(second);
  }
  if (!second || !is_product(*second) || second->op.get<ir::MatMul>().transpose_a) return {};
  const ir::Value left = second->inputs[0];
  attention.value_depth = second->result().dim(-1);
  if (left != nodes.back()->result() || left.dim(-2) != queries || left.dim(-1) != keys ||
      element_count(second->types[0].shape) != attention.batch * queries * attention.value_depth) {
    return {};
  }

  attention.queries = view_operand(uses, node, is_upright ? 0 : 1);
  attention.keys = view_operand(uses, node, is_upright ? 1 : 0);
  for (View::Matrices* matrices : {&attention.queries.matrices, &attention.keys.matrices})
    *matrices = is_upright ? *matrices : matrices->transposed();
  attention.values = view_operand(uses, *second, 1);
  attention.output = view_result(uses, second->result());
  nodes.insert(nodes.end(), {&node, second});
  for (const ViewedMatrices* part :
       {&attention.queries, &attention.keys, &attention.values, &attention.output})
    nodes.insert(nodes.end(), part->nodes.begin(), part->nodes.end());
  for (const ir::Node* taken : nodes) uses.take(*taken);
  return attention;
}

}  // namespace thaw::cpu
