#include "train/tuning/outputs.h"

#include <numeric>
#include <set>

#include "base/error.h"
#include "ir/build.h"
#include "ir/composites.h"
#include "ir/custom_gradient.h"
#include "ir/stop_gradient.h"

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

Reading strip_ending(ir::Value output) {
  Reading found{output, Ending::Scores};
  for (ir::Value x = output;; x = x.node->inputs[0]) {
    const ir::Node& node = *x.node;
    if (const ir::Value operand = softmax_operand(node)) return {operand, Ending::Softmax};
    if (applies(node, ir::UnaryFn::Sigmoid)) return {node.inputs[0], Ending::Sigmoid};
    if (custom_gradient_of(node) && strip_ending(node.inputs[x.index]).ending == Ending::Sigmoid) {
      // The sigmoid is undone, since to skip it would be to skip that gradient.
      const ir::Value p = ir::minimum(ir::maximum(x, kLeastProbability), 1 - kLeastProbability);
      return {ir::log(p / (1 - p)), Ending::Sigmoid};
    }
    if (node.kind() == ir::Kind::ArgReduce || node.kind() == ir::Kind::Sort) {
      const bool is_largest = node.kind() == ir::Kind::Sort ? node.op.get<ir::Sort>().descending
                                                            : node.op.get<ir::ArgReduce>().largest;
      if (!is_largest) break;
      found = {node.inputs[0], Ending::Choice};
    } else if (node.kind() != ir::Kind::Reshape && node.kind() != ir::Kind::Cast &&
               !applies(node, ir::UnaryFn::Log) && !is_composite(node, ir::CompositeFn::StopGradient)) {
      break;
    }
  }
  if (follows_softmax(found.value)) found.ending = Ending::Probabilities;
  return found;
}

bool depends_on(ir::Value x, const ir::Values& examples) {
  std::set<const ir::Node*> seen;
  for (ir::Values pending{x}; !pending.empty();) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (std::ranges::count(examples, value) > 0) return true;
    if (value.node->kind() != ir::Kind::ShapeOf && seen.insert(value.node).second)
      pending.insert(pending.end(), value.node->inputs.begin(), value.node->inputs.end());
  }
  return false;
}

// A dense layer on a sequence takes the steps of all examples as the rows of one matrix.
ir::Value input_of_layer(const ir::Node& layer) {
  const ir::Value x = layer.inputs[0];
  const auto* product = layer.op.get_if<ir::MatMul>();
  if (!product || product->transpose_a || x.rank() != 2 || x.node->kind() != ir::Kind::Reshape) return x;
  const ir::Value steps = x.node->inputs[0];
  const int64_t features = layer.inputs[1].dim(product->transpose_b ? -1 : -2);
  return steps.rank() > 2 && features != kUnknown && steps.dim(-1) == features ? steps : x;
}

// What the last dense layer or convolution takes, if no more than a bias, a scale and an average follow that.
ir::Value input_of_last_layer(ir::Value x, const ir::Values& examples) {
  while (true) {
    const ir::Node& node = *x.node;
    const auto varies = [&](int input) { return depends_on(node.inputs[input], examples); };
    if (is_one_of(node.kind(), ir::Kind::MatMul, ir::Kind::Conv))
      return varies(1) ? ir::Value() : input_of_layer(node);
    const auto* binary = node.op.get_if<ir::Binary>();
    const auto* reduce = node.op.get_if<ir::Reduce>();
    const auto* pool = node.op.get_if<ir::Pool>();
    if (binary && (is_additive(binary->fn) || is_multiplicative(binary->fn)) && varies(0) != varies(1)) {
      x = node.inputs[varies(1)];
    } else if (custom_gradient_of(node)) {
      x = node.inputs[x.index];
    } else if (is_one_of(node.kind(), ir::Kind::Reshape, ir::Kind::Cast) ||
               (reduce && reduce->fn == ir::ReduceFn::Mean) || (pool && pool->fn == ir::ReduceFn::Mean)) {
      x = node.inputs[0];
    } else {
      return {};
    }
  }
}

std::string node_behind(ir::Value x, const std::string& otherwise) {
  while (x.node->kind() == ir::Kind::Reshape) x = x.node->inputs[0];
  return x.node->origin ? x.node->origin->name : otherwise;
}

// After a tokenizer, the number of rows is not known until the model runs. The reshape then checks it.
ir::Value with_known_rows(ir::Value x, int64_t count) {
  if (count == kUnknown || x.rank() == 0 || x.dim(0) != kUnknown) return x;
  Shape shape = x.shape();
  shape[0] = count;
  return std::ranges::count(shape, kUnknown) == 0 ? ir::reshape(x, ir::indices(shape)) : x;
}

bool has_a_row_each(ir::Value x, int64_t count) {
  return is_float(x.dtype()) && element_count(x.shape()) != 0 &&
         (count == 1 || (x.rank() > 0 && x.dim(0) == count));
}

[[noreturn]] void refuse(const Output& output, std::string_view wanted, std::string_view advice) {
  fail("{} is {} for {} examples, which is not {}\n{}", quote(output.name),
       ir::to_string(output.value.type()), output.count, wanted, advice);
}

ir::Value as_rows(ir::Value x, int64_t count) {
  return ir::cast(ir::reshape(x, ir::indices({count, element_count(x.shape()) / count})), DType::F32);
}

Reading class_logits(Reading found, const Output& output) {
  const int64_t size = element_count(found.value.shape()), count = output.count;
  const ir::Value stripped = found.value;
  if (!has_a_row_each(stripped, count) || !(size == count || size == count * stripped.dim(-1) ||
                                            (stripped.rank() > 1 && size == count * stripped.dim(1))))
    refuse(output, "a score for each class",
           "name the logits or their softmax with -o, or choose another --loss");
  ir::Value x = as_rows(stripped, count);
  if (found.ending == Ending::Probabilities) x = ir::log(ir::maximum(x, kLeastProbability));
  // The softmax of [0, x] is the sigmoid of x.
  found.value = size == count ? ir::concat({ir::zeros_like(x), x}, 1) : x;
  found.is_one_number = size == count && found.ending == Ending::Scores;
  if (found.ending == Ending::Scores)
    found.notes.push_back(quote(output.name) + " has no softmax, and is taken for logits");
  if (found.ending == Ending::Sigmoid && size > count) {
    found.notes.push_back(quote(output.name) +
                          " ends in a sigmoid for each class, but is trained as a softmax; "
                          "for several labels, use --loss binary-cross-entropy");
  }
  return found;
}

}  // namespace

Reading scores_behind(const Output& output, Loss loss) {
  Reading found = is_regression(loss) ? Reading{output.value, Ending::Scores} : strip_ending(output.value);
  found.node = node_behind(found.value, output.name);
  found.value = with_known_rows(found.value, output.count);
  if (is_float(found.value.dtype()) && !found.value.type().is_static())
    refuse(output, "of a size that is known before the model runs", "name another tensor with -o");
  if (loss == Loss::CrossEntropy) return class_logits(found, output);
  if (!has_a_row_each(found.value, output.count))
    refuse(output, "a row of floats for each", "name another tensor with -o");
  if (found.ending > Ending::Sigmoid) {
    fail(
        "{} is a softmax, which gives each example one class, but the loss is for labels that are "
        "independent\n"
        "leave out --loss, or add --new-head",
        quote(output.name));
  }
  if (found.ending != Ending::Sigmoid && !is_regression(loss))
    found.notes.push_back(quote(output.name) + " has no sigmoid, and is taken for logits");
  found.value = as_rows(found.value, output.count);
  return found;
}

Reading features_behind(const Output& output, const ir::Values& examples, bool is_named) {
  Reading found = strip_ending(output.value);
  const bool classifies = found.ending != Ending::Scores;
  ir::Value x = is_named && !classifies ? ir::Value() : input_of_last_layer(found.value, examples);
  if (!x && classifies)
    fail("no last layer is evident before {}\nname the features for the new head with -o",
         quote(output.name));
  if (!x) {
    x = output.value;
    found.ending = Ending::Features;
  }
  found.node = node_behind(x, output.name);
  if (output.count > 1) x = with_known_rows(x, output.count);
  if (output.count != kUnknown && !has_a_row_each(x, output.count))
    refuse(output, "made from features for each", "name the features for the new head with -o");

  if (output.count == 1 && (x.rank() == 0 || x.dim(0) != 1)) x = ir::expand_dims(x, 0);
  if (x.rank() == 1) x = ir::expand_dims(x, 1);
  const Shape places(x.shape().begin() + 1, x.shape().end() - 1);
  found.notes.push_back(
      fmt::format("the new head takes the {} features of {}{}", x.dim(-1), quote(found.node),
                  element_count(places) == 1 ? "" : ", averaged over " + thaw::to_string(places)));
  std::vector<int> axes(places.size());
  std::iota(axes.begin(), axes.end(), 1);
  found.averaged_axes = axes.size();
  x = ir::cast(x, DType::F32);
  found.value = axes.empty() ? x : ir::reduce(ir::ReduceFn::Mean, x, axes);
  return found;
}

}  // namespace thaw::train::tuning
