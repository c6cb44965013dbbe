// Finding the logits behind what a classifier gives.

#include <set>

#include "base/error.h"
#include "ir/build.h"
#include "ir/composites.h"
#include "ir/custom_gradient.h"
#include "ir/stop_gradient.h"
#include "train/tuning/subject.h"

namespace thaw::train::tuning {
namespace {

constexpr double kLeastProbability = 1e-7;  // Keras's.

bool applies(const ir::Node& node, ir::UnaryFn fn) {
  return node.kind() == ir::Kind::Unary && node.op.get<ir::Unary>().fn == fn;
}

// The operand of a softmax, whether it is one op or spelled out as exp(x) / sum(exp(x)).
ir::Value softmax_operand(const ir::Node& node) {
  if (is_composite(node, ir::CompositeFn::Softmax) || is_composite(node, ir::CompositeFn::LogSoftmax))
    return node.inputs[0];
  const auto* op = node.op.get_if<ir::Binary>();
  if (!op || op->fn != ir::BinaryFn::Div || !applies(*node.inputs[0].node, ir::UnaryFn::Exp)) return {};
  const ir::Node* total = node.inputs[1].node;
  if (total->kind() == ir::Kind::Reshape) total = total->inputs[0].node;
  const bool is_total = total->kind() == ir::Kind::Reduce &&
                        total->op.get<ir::Reduce>().fn == ir::ReduceFn::Sum &&
                        applies(*total->inputs[0].node, ir::UnaryFn::Exp);
  return is_total ? node.inputs[0].node->inputs[0] : ir::Value();
}

// Whether x is made of probabilities with no layer or logarithm after them, as an ensemble's average is.
bool follows_softmax(ir::Value x) {
  std::set<const ir::Node*> seen;
  for (std::vector<const ir::Node*> pending{x.node}; !pending.empty();) {
    const ir::Node& node = *pending.back();
    pending.pop_back();
    if (softmax_operand(node) && !is_composite(node, ir::CompositeFn::LogSoftmax)) return true;
    const bool mixes =
        node.kind() == ir::Kind::Reduce ||
        (node.kind() != ir::Kind::Unary &&
         is_one_of(node.family(), ir::Family::Pointwise, ir::Family::Movement, ir::Family::Indexing));
    const bool only_steers = custom_gradient_of(node) || is_composite(node, ir::CompositeFn::StopGradient);
    if (!(mixes || only_steers) || !seen.insert(&node).second) continue;
    // A product of two computed values is attention or a gate.
    const auto* op = node.op.get_if<ir::Binary>();
    if (op && op->fn == ir::BinaryFn::Mul && std::ranges::none_of(node.inputs, &ir::Value::constant))
      continue;
    for (ir::Value input : node.inputs) pending.push_back(input.node);
  }
  return false;
}

Logits strip_head(ir::Value output) {
  Logits found{output, Head::Scores};
  for (ir::Value x = output;; x = x.node->inputs[0]) {
    const ir::Node& node = *x.node;
    if (const ir::Value operand = softmax_operand(node)) return {operand, Head::Softmax};
    if (applies(node, ir::UnaryFn::Sigmoid)) return {node.inputs[0], Head::Sigmoid};
    if (custom_gradient_of(node) && strip_head(node.inputs[x.index]).head == Head::Sigmoid) {
      // The sigmoid is undone, since to skip it would be to skip that gradient.
      const ir::Value p = ir::minimum(ir::maximum(x, kLeastProbability), 1 - kLeastProbability);
      return {ir::log(p / (1 - p)), Head::Sigmoid};
    }
    if (node.kind() == ir::Kind::ArgReduce || node.kind() == ir::Kind::Sort) {
      const bool is_largest = node.kind() == ir::Kind::Sort ? node.op.get<ir::Sort>().descending
                                                            : node.op.get<ir::ArgReduce>().largest;
      if (!is_largest) break;
      found = {node.inputs[0], Head::Choice};
    } else if (node.kind() != ir::Kind::Reshape && node.kind() != ir::Kind::Cast &&
               !applies(node, ir::UnaryFn::Log) && !is_composite(node, ir::CompositeFn::StopGradient)) {
      break;
    }
  }
  if (follows_softmax(found.value)) found.head = Head::Probabilities;
  return found;
}

}  // namespace

std::vector<std::string> notes_on(Head head, int64_t classes, const std::string& output) {
  if (head == Head::Scores) return {quote(output) + " has no softmax, and is taken for logits"};
  if (head == Head::Sigmoid && classes > 2)
    return {quote(output) + " ends in a sigmoid for each class, but is trained as a softmax"};
  return {};
}

Logits logits_behind(ir::Value output, int64_t count, const std::string& name) {
  Logits logits = strip_head(output);
  ir::Value x = logits.value;
  const int64_t size = element_count(x.shape());
  const bool has_a_row_each =
      size > 0 && x.rank() > 0 && (count == 1 || x.dim(0) == count) &&
      (size == count || size == count * x.dim(-1) || (x.rank() > 1 && size == count * x.dim(1)));
  if (!is_float(x.dtype()) || !has_a_row_each) {
    fail(
        "{} is {} for {} examples, which is not a score for each class\n"
        "name the logits or their softmax with -o",
        quote(name), ir::to_string(output.type()), count);
  }
  while (x.node->kind() == ir::Kind::Reshape) x = x.node->inputs[0];
  logits.node = x.node->origin ? x.node->origin->name : name;

  x = ir::cast(ir::reshape(logits.value, ir::indices({count, size / count})), DType::F32);
  if (logits.head == Head::Probabilities) x = ir::log(ir::maximum(x, kLeastProbability));
  // The softmax of [0, x] is the sigmoid of x.
  logits.value = size == count ? ir::concat({ir::zeros_like(x), x}, 1) : x;
  return logits;
}

}  // namespace thaw::train::tuning
