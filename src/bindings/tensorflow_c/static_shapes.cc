#include "bindings/tensorflow_c/static_shapes.h"

#include "bindings/tensorflow_c/graph.h"
#include "frontends/tensorflow/import/importer.h"

namespace thaw::tensorflow_c {
namespace {

// The core needs every rank. So an input that declares none is given each up to this, and what all the ranks
// that work agree on is known: a product is a matrix, whatever is fed.
constexpr int kMaxTriedRank = 5;

// Each trial walks the whole graph, so where there are more such inputs than this, they vary in groups.
constexpr size_t kMaxGroups = 8;

using Ranks = std::vector<int>;  // One for each such input.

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

// The placeholders that take tensors.
struct Inputs {
  explicit Inputs(const tf::GraphDef& graph) {
    for (const tf::NodeDef& node : graph.nodes) {
      const tf::Attribute* type = tf::is_placeholder(node) ? tf::find_attribute(node, "dtype") : nullptr;
      if (!type || type->types.empty() || !type->types[0].dtype()) continue;
      const PartialShape shape = shape_in_file({&node}, graph.producer);
      if (!shape) unranked.push_back(feeds.size());
      feeds.push_back({{&node}, ir::Type{*type->types[0].dtype(), shape.value_or(Shape())}});
    }
  }

  std::vector<tf::Feed> with(const Ranks& ranks) const {
    std::vector<tf::Feed> ranked = feeds;
    for (size_t i = 0; i < ranks.size(); ++i) ranked[unranked[i]].type->shape = Shape(ranks[i], kUnknown);
    return ranked;
  }

  std::vector<tf::Feed> feeds;
  std::vector<size_t> unranked;  // Positions among those.
};

// First come the trials that give every input the same rank. Their results may agree only because no rank was
// higher, or because the ranks were equal. So the rest raise one input's, and can only refute a shape.
struct Trial {
  Ranks ranks;
  bool only_refutes = false;
};

std::vector<Trial> trials_for(size_t input_count) {
  std::vector<Trial> trials;
  for (int rank = 0; rank <= (input_count > 0 ? kMaxTriedRank : 0); ++rank)
    trials.push_back({Ranks(input_count, rank)});
  // A lone input has had each lower rank already.
  for (int rank = input_count > 1 ? 0 : kMaxTriedRank; rank <= kMaxTriedRank; ++rank) {
    for (size_t group = 0; group < std::min(input_count, kMaxGroups); ++group) {
      trials.push_back({Ranks(input_count, rank), /*only_refutes=*/true});
      for (size_t input = group; input < input_count; input += kMaxGroups) ++trials.back().ranks[input];
    }
  }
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
  const Inputs inputs(part_.file.graph);
  for (const auto& [ranks, only_refutes] : trials_for(inputs.unranked.size())) {
    const tf::Analysis analysis = tf::analyse(part_.file, {inputs.with(ranks), tensors});
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::optional<ir::Type>& type = analysis.types[i];
      if (!type || (only_refutes && !found.contains(tensors[i]))) continue;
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
