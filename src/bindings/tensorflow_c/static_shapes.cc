#include "bindings/tensorflow_c/static_shapes.h"

#include "bindings/tensorflow_c/graph.h"
#include "frontends/tensorflow/import/importer.h"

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
  const tf::Attribute* value =
      tensor.node->op == "Const" ? tf::find_attribute(*tensor.node, "value") : nullptr;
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

// All of a node's inputs are in one frame, so any one path to it tells.
std::unordered_map<const TF_Operation*, int> loop_depths(const Part& part) {
  std::unordered_map<const TF_Operation*, int> depths;
  std::vector<const TF_Operation*> stack;
  const auto reach = [&](const TF_Operation* operation, int depth) {
    depth += tf::has_op(*operation->node, "Enter RefEnter") - tf::has_op(*operation->node, "Exit RefExit");
    if (depths.emplace(operation, depth).second) stack.push_back(operation);
  };
  for (const TF_Operation& operation : part.operations) {
    if (operation.node->inputs.empty()) reach(&operation, 0);
  }
  while (!stack.empty()) {
    const TF_Operation* source = stack.back();
    stack.pop_back();
    for (const TF_Operation* waiting : source->control_outputs) reach(waiting, depths[source]);
    for (const std::vector<TF_Input>& readers : source->consumers) {
      for (const TF_Input reader : readers) reach(reader.oper, depths[source]);
    }
  }
  return depths;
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
  PartialShape known = shape_in_file(tensor, part_.file.graph.producer);
  if (declares_shape(*tensor.node) || (known && is_static(*known))) return known;
  return merged(std::move(known), inferred(tensor));
}

PartialShape StaticShapes::inferred(tf::Endpoint tensor) {
  const std::lock_guard lock(mutex_);
  if (inferred_.empty()) infer_all();
  if (!inferred_.contains(tensor)) infer({tensor});
  return inferred_[tensor];
}

// Some programs ask about every node, and one walk serves them all. It cannot fetch from inside a loop.
void StaticShapes::infer_all() {
  auto depths = loop_depths(part_);
  std::vector<tf::Endpoint> fetchable;
  for (const TF_Operation& operation : part_.operations) {
    for (tf::Endpoint tensor{operation.node}; tensor.output < operation.output_types.size();
         ++tensor.output) {
      if (depths[&operation] == 0) {
        fetchable.push_back(tensor);
      } else {
        inferred_[tensor] = std::nullopt;
      }
    }
  }
  infer(fetchable);
}

// If the graph cannot be walked, the tensors stay out of the table.
void StaticShapes::infer(const std::vector<tf::Endpoint>& tensors) try {
  std::map<tf::Endpoint, PartialShape> found;
  for (const std::vector<tf::Feed>& feeds : trial_feeds(part_.file.graph)) {
    const tf::Analysis analysis = tf::analyse(part_.file, {feeds, tensors});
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
