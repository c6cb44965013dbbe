#include "bindings/tensorflow_c/static_shapes.h"

#include "frontends/tensorflow/import/evident.h"

namespace thaw::tensorflow_c {
namespace {

// The core needs every rank. So an input that declares none is given each up to this, and what all the ranks
// that work agree on is known: a product is a matrix, whatever is fed.
constexpr int kMaxTriedRank = 5;

bool declares_shape(const tf::NodeDef& node) {
  return tf::is_placeholder(node) || tf::has_op(node, "Variable VariableV2");
}

// What TensorFlow inferred, in the files that keep it.
PartialShape recorded_shape(tf::Endpoint tensor) {
  const tf::Attribute* record = tf::find_attribute(*tensor.node, "_output_shapes");
  return record && tensor.output < record->shapes.size() ? record->shapes[tensor.output] : PartialShape();
}

PartialShape shape_in_file(tf::Endpoint tensor, int producer) {
  const tf::Attribute* value = tensor.node->op == "Const" ? tf::find_attribute(*tensor.node, "value") : nullptr;
  if (value && !value->tensors.empty()) return value->tensors[0].shape();
  const PartialShape declared =
      declares_shape(*tensor.node) ? tf::declared_shape(*tensor.node, producer) : PartialShape();
  return declared ? declared : recorded_shape(tensor);
}

// What either knows.
PartialShape merged(PartialShape a, const PartialShape& b) {
  if (!a || !b || a->size() != b->size()) return a ? a : b;
  for (size_t axis = 0; axis < a->size(); ++axis) {
    if ((*a)[axis] == kUnknown) (*a)[axis] = (*b)[axis];
  }
  return a;
}

// What both agree on.
PartialShape joined(PartialShape a, const Shape& b) {
  if (!a || a->size() != b.size()) return {};
  for (size_t axis = 0; axis < b.size(); ++axis) {
    if ((*a)[axis] != b[axis]) (*a)[axis] = kUnknown;
  }
  return a;
}

// One for each rank to try.
std::vector<std::vector<tf::Feed>> trial_feeds(const tf::GraphDef& graph) {
  std::vector<std::vector<tf::Feed>> trials(kMaxTriedRank + 1);
  bool knows_every_rank = true;
  for (const tf::NodeDef& node : graph.nodes) {
    const tf::Attribute* type = tf::is_placeholder(node) ? tf::find_attribute(node, "dtype") : nullptr;
    if (!type || type->types.empty() || !type->types[0].dtype()) continue;
    const PartialShape shape = shape_in_file({&node}, graph.producer);
    knows_every_rank &= shape.has_value();
    for (int rank = 0; rank <= kMaxTriedRank; ++rank)
      trials[rank].push_back(
          {{&node}, ir::Type{*type->types[0].dtype(), shape.value_or(Shape(rank, kUnknown))}});
  }
  if (knows_every_rank) trials.resize(1);
  return trials;
}

}  // namespace

PartialShape StaticShapes::of(tf::Endpoint tensor) {
  PartialShape known = shape_in_file(tensor, file_.graph.producer);
  if (declares_shape(*tensor.node) || (known && is_static(*known))) return known;
  return merged(std::move(known), inferred(tensor));
}

PartialShape StaticShapes::inferred(tf::Endpoint tensor) {
  const std::lock_guard lock(mutex_);
  if (inferred_.empty()) infer_all();
  if (!inferred_.contains(tensor)) infer({tensor});
  return inferred_[tensor];
}

// Some programs ask about every node, and one walk serves them all. It cannot fetch from inside a loop or a branch.
void StaticShapes::infer_all() {
  const std::vector<tf::NodeDef>& nodes = file_.graph.nodes;
  const std::vector<bool> is_enclosed = tf::enclosed_nodes(index_);
  std::vector<tf::Endpoint> fetchable;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (int output = 0, count = index_.output_count(nodes[i]); output < count; ++output) {
      if (is_enclosed[i]) { inferred_[{&nodes[i], output}] = std::nullopt; } else { fetchable.push_back({&nodes[i], output}); }
    }
  }
  infer(fetchable);
}

// If the graph cannot be walked, the tensors stay out of the table.
void StaticShapes::infer(const std::vector<tf::Endpoint>& tensors) try {
  std::map<tf::Endpoint, PartialShape> found;
  for (const std::vector<tf::Feed>& feeds : trial_feeds(file_.graph)) {
    const tf::Analysis analysis = tf::analyse(file_, {feeds, tensors});
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::optional<ir::Type>& type = analysis.types[i];
      if (!type) continue;
      const Shape shape = type->is_list() ? Shape() : type->shape;
      PartialShape& agreed = found.emplace(tensors[i], shape).first->second;
      agreed = joined(agreed, shape);
    }
  }
  for (const tf::Endpoint tensor : tensors) inferred_[tensor] = found[tensor];
} catch (const Error&) {
  // The fault is for a run to report.
}

}  // namespace thaw::tensorflow_c
