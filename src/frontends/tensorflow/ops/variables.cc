// Reference and resource variables, and restoring them.

#include "frontends/tensorflow/ops/variables.h"

#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/import/registry.h"

namespace thaw::tf {

Value read_variable(const OpNode& node, int position) {
  Scope& scope = node.scope();
  // Freezing turns a variable into a constant, but misses the readers that are behind a Switch or an Enter.
  if (scope.input(position).is_tensor()) return node[position];
  return scope.storage(position)->read(scope.context);
}

void write_variable(const OpNode& node, int position, Value value) {
  Scope& scope = node.scope();
  scope.storage(position)->write(scope.context, value);
  if (position == 0 && scope.input(0).form == Item::Form::Reference) scope.outputs = {scope.input(0)};
}

namespace {

using ir::BinaryFn;

TfType stored_type(const OpNode& node, std::string_view key, size_t position = 0) {
  const std::vector<TfType>& types = node.list(key).types;
  if (position >= types.size()) fail("the attribute {} is missing or too short", quote(key));
  return types[position];
}

Values variable(const OpNode& node) {
  Scope& scope = node.scope();
  node.define_resource([&] {
    const ModelFile& file = scope.context.library.file();
    const TfType type = stored_type(node, "dtype");
    auto made =
        std::make_shared<ModelVariable>(node.name(), type, declared_shape(scope.node, node.producer()));
    if (!file.checkpoint || file.saver) return made;
    for (const std::string& key : {node.text("shared_name", ""), node.name()}) {
      if (file.checkpoint->find(key))
        made->bind(std::make_shared<StoredTensor>(file.checkpoint, key, "", type));
    }
    return made;
  });
  if (node.op() != "VarHandleOp") scope.outputs[0].form = Item::Form::Reference;
  return {};
}

Values temporary_variable(const OpNode& node) {
  Scope& scope = node.scope();
  const auto cell = std::make_shared<Cell>(scope.context);
  const PartialShape shape = node.shape("shape");
  if (shape && is_static(*shape))
    cell->write(scope.context, ir::zeros(node.dtype("dtype"), ir::indices(*shape)));
  scope.outputs = {Item::reference(cell)};
  return {};
}

Values assign(const OpNode& node) {
  Scope& scope = node.scope();
  Context& context = scope.context;
  const auto target = std::dynamic_pointer_cast<ModelVariable>(scope.storage(0));
  const auto stored = std::dynamic_pointer_cast<StoredTensor>(scope.input(1).resource);
  if (target && stored && context.mode != Mode::Run && context.depth == 0) {
    // A saver that the file does not declare may not be the one that wrote the checkpoint.
    if (context.library.file().saver || stored->exists() || !target->has_source()) target->bind(stored);
  } else {
    scope.storage(0)->write(context, node[1], node.op() == "Assign" && !node.flag("validate_shape", true));
  }
  if (node.op() == "Assign") scope.outputs = {scope.input(0)};
  return {};
}

template <BinaryFn fn>
Values update(const OpNode& node) {
  const Value old = read_variable(node, 0);
  const std::string message = "the update must have the variable's shape";
  if (old.rank() != node[1].rank()) fail("{}", message);
  ir::check(ir::equal(ir::shape_of(old), ir::shape_of(node[1])), message);
  write_variable(node, 0, ir::binary(fn, old, node[1]));
  return {};
}

Values count_up_to(const OpNode& node) {
  const Value old = read_variable(node, 0);
  const int64_t limit = node.integer("limit");
  ir::check(ir::cast(old, DType::I64) < ir::index(limit), fmt::format("reached the limit of {}", limit));
  node.scope().storage(0)->write(node.scope().context, old + 1);
  return {old};
}

// By the end of the op's name.
std::optional<BinaryFn> combiner_of(std::string_view op) {
  constexpr std::pair<std::string_view, BinaryFn> kEndings[] = {
      {"Add", BinaryFn::Add}, {"Sub", BinaryFn::Sub}, {"Mul", BinaryFn::Mul},
      {"Div", BinaryFn::Div}, {"Min", BinaryFn::Min}, {"Max", BinaryFn::Max}};
  for (const auto& [ending, fn] : kEndings) {
    if (op.ends_with(ending)) return fn;
  }
  return {};
}

Values scatter_rows(const OpNode& node) {
  const Value old = read_variable(node, 0);
  if (old.rank() == 0) fail("the variable must have at least one axis");
  Value updates = node[2];
  if (updates.rank() == 0) {
    updates =
        ir::broadcast(updates, ir::make_shape({ir::shape_of(node[1]), ir::shape_of(old, 1, old.rank())}));
  }
  write_variable(node, 0, ir::scatter(old, ir::expand_dims(node[1], -1), updates, {combiner_of(node.op())}));
  return {};
}

// Lowers the node as the op that does the same to a plain tensor.
Value as_tensor_op(const OpNode& node, const std::string& op) {
  const OpEntry* entry = find_op(op);
  if (!entry) throw std::logic_error(op + " has no lowering");
  const NodeDef def{node.name(), op, {}, node.scope().node.attributes};
  Scope scope{node.scope().context, def, node.scope().inputs};
  scope.inputs.at(0) = Item::tensor(read_variable(node, 0));
  return entry->lower(OpNode(def, scope)).at(0);
}

Values scatter_nd(const OpNode& node) {
  constexpr std::string_view kFamily = "ScatterNd";
  const std::string how = node.op().substr(node.op().find(kFamily) + kFamily.size());
  write_variable(node, 0, as_tensor_op(node, "TensorScatter" + how));
  return {};
}

Values assign_slice(const OpNode& node) {
  write_variable(node, 0, as_tensor_op(node, "TensorStridedSliceUpdate"));
  return {};
}

Values gather(const OpNode& node) {
  const int64_t given = node.integer("batch_dims", 0);
  const int batch_dims =
      given == 0 ? 0 : normalize_axis(given < 0 ? given + node[1].rank() : given, node[1].rank() + 1);
  return {ir::gather(read_variable(node, 0), node[1], batch_dims, batch_dims)};
}

Values is_initialized(const OpNode& node) {
  Scope& scope = node.scope();
  if (scope.input(0).is_tensor()) return {ir::constant(Tensor::scalar(true))};
  return {scope.storage(0)->is_initialized(scope.context)};
}

// Nothing is read yet: a variable that is assigned the result loads it when some graph needs it.
Values restore(const OpNode& node) {
  Scope& scope = node.scope();
  const auto& checkpoint = scope.context.library.file().checkpoint;
  if (!checkpoint || node.constant(0).item<std::string>() != checkpoint->prefix()) {
    fail(
        "a graph may restore only from the checkpoint that it is loaded with\nname that with --checkpoint "
        "PREFIX");
  }
  const Tensor& keys = node.constant(1);
  const Tensor slices = node.op() == "Restore" ? Tensor(DType::String, keys.shape()) : node.constant(2);
  if (slices.size() != keys.size()) fail("there are {} names but {} slices", keys.size(), slices.size());
  for (int64_t i = 0; i < keys.size(); ++i) {
    const TfType type = stored_type(node, node.op() == "RestoreV2" ? "dtypes" : "dt", i);
    scope.outputs.push_back(Item::reference(std::make_shared<StoredTensor>(
        checkpoint, keys.data<std::string>()[i], slices.data<std::string>()[i], type)));
  }
  return {};
}

constexpr OpEntry kOps[] = {
    {"Variable VariableV2 VarHandleOp", variable},
    {"TemporaryVariable", temporary_variable},
    {"ReadVariableOp DestroyTemporaryVariable", [](const OpNode& n) { return Values{read_variable(n, 0)}; }},
    {"VariableShape",
     [](const OpNode& n) {
       return Values{ir::cast(ir::shape_of(read_variable(n, 0)), n.dtype("out_type", DType::I32))};
     }},
    {"IsVariableInitialized VarIsInitializedOp", is_initialized},
    {"DisableCopyOnRead", [](const OpNode&) { return Values(); }},
    {"ResourceGather", gather},
    {"ResourceGatherNd", [](const OpNode& n) { return Values{as_tensor_op(n, "GatherNd")}; }},
    {"Assign AssignVariableOp", assign},
    {"AssignAdd AssignAddVariableOp", update<BinaryFn::Add>},
    {"AssignSub AssignSubVariableOp", update<BinaryFn::Sub>},
    {"CountUpTo ResourceCountUpTo", count_up_to},
    {"ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax ResourceScatterUpdate "
     "ResourceScatterAdd ResourceScatterSub ResourceScatterMul ResourceScatterDiv ResourceScatterMin "
     "ResourceScatterMax",
     scatter_rows},
    {"ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax ResourceScatterNdUpdate "
     "ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin ResourceScatterNdMax",
     scatter_nd},
    {"StridedSliceAssign ResourceStridedSliceAssign", assign_slice},
    {"Restore RestoreSlice RestoreV2", restore},
};

}  // namespace

OpTable variable_ops() { return kOps; }

}  // namespace thaw::tf
