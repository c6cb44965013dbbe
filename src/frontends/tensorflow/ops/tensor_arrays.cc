// TF1's TensorArray and Stack, which are cells that hold a list.

#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/list_values.h"

namespace thaw::tf {
namespace {

using namespace lists;

class TensorArray final : public Cell {
 public:
  TensorArray(Context& context, bool grows) : Cell(context), filled_(context), grows_(grows) {
    filled_.write(context, ir::index(-1));
  }
  TensorArray(const TensorArray& forward, int number)
      : Cell(CellId(forward.id().first, number)),
        forward_(Cell(forward.id())),
        filled_(forward.filled_),
        grows_(true) {}

  bool grows() const { return grows_; }
  bool is_gradient() const { return forward_.has_value(); }

  // Writing twice to one place is what sums a gradient.
  Value write_item(Value list, Value index, Value item) const {
    return is_gradient() ? add_to_item(list, index, item) : set(list, index, item, grows_);
  }

  // Notes that one tensor was split or unpacked into so many items.
  void mark_filled(Context& context, Value count) {
    if (!is_gradient()) filled_.write(context, count);
  }

  // What makes one tensor again. For a gradient, that leaves out what the forward array has gained since it
  // was filled, and an item that nothing has read is zeros like the forward one.
  Value items_to_join(Context& context) {
    Value list = read(context);
    if (!forward_) return list;
    list = for_each_set(forward_->read(context), list, [](Value sums, Value i, Value item) {
      return add_to_item(sums, i, ir::zeros_like(item));
    });
    const Value count = filled_.read(context);
    return resize(list, ir::where(count < 0, length_of(list), count));
  }

  // One for each call of tf.gradients.
  std::shared_ptr<TensorArray> gradient(const std::string& source) {
    std::shared_ptr<TensorArray>& array = gradients_[source];
    if (!array) array = std::make_shared<TensorArray>(*this, static_cast<int>(gradients_.size()));
    return array;
  }

 private:
  std::optional<Cell> forward_;  // Of a gradient.
  Cell filled_;                  // The count that was marked, or -1.
  bool grows_;
  std::map<std::string, std::shared_ptr<TensorArray>> gradients_;
};

TensorArray& array_of(const OpNode& node) {
  auto* array = dynamic_cast<TensorArray*>(node.resource(0).get());
  if (!array) fail("input 0 is not a TensorArray");
  return *array;
}

Value contents(const OpNode& node) { return node.scope().storage(0)->read(node.scope().context); }

// Flow tensors only order the ops, which the edges do anyway.
Value flow() { return ir::scalar(DType::F32, 0); }

Values store(const OpNode& node, Value list) {
  node.scope().storage(0)->write(node.scope().context, list);
  return {flow()};
}

Value shape_attribute(const OpNode& node) {
  const PartialShape shape = node.shape("element_shape");
  return shape ? ir::indices(*shape) : Value();
}

Values array_new(const OpNode& node) {
  Scope& scope = node.scope();
  const auto array = std::make_shared<TensorArray>(scope.context, node.flag("dynamic_size", false));
  array->write(scope.context, new_list(item_dtype(node, "dtype"), node.shape("element_shape"), node[0]));
  scope.outputs = {Item::handle(array)};
  return {flow()};
}

Values array_gradient(const OpNode& node) {
  Scope& scope = node.scope();
  if (array_of(node).is_gradient()) unsupported("the second derivative of a TensorArray is not supported");
  const Value forward = contents(node);
  const auto gradient = array_of(node).gradient(node.text("source"));
  const bool exists = scope.context.cells.contains(gradient->id());
  const Value list = exists ? gradient->read(scope.context)
                            : new_list(forward.dtype(), item_shape_of(forward), ir::index(0));
  gradient->write(scope.context, resize(list, length_of(forward)));
  scope.outputs = {Item::handle(gradient)};
  return {flow()};
}

Values array_scatter_rows(const OpNode& node, Value positions, Value rows) {
  const TensorArray& array = array_of(node);
  if (!array.is_gradient()) return store(node, scatter(contents(node), positions, rows, array.grows()));
  return store(node, write_rows(contents(node), index_vector(positions), rows,
                                [&](Value list, Value index, Value item) {
                                  return array.write_item(list, index, item);
                                }));
}

Values array_split(const OpNode& node) {
  TensorArray& array = array_of(node);
  const Value list = contents(node);
  array.mark_filled(node.scope().context, ir::size_of(node[2]));
  if (!array.grows()) {
    ir::check(ir::equal(ir::size_of(node[2]), length_of(list)),
              "there must be as many lengths as the array has items");
  }
  return store(node, split(list, node[1], node[2], [&](Value into, Value index, Value item) {
                 return array.write_item(into, index, item);
               }));
}

Values array_unpack(const OpNode& node) {
  const Value count = ir::size_of(node[1], 0);
  array_of(node).mark_filled(node.scope().context, count);
  return array_scatter_rows(node, ir::iota(count), node[1]);
}

Values array_pack(const OpNode& node) {
  return {stack(array_of(node).items_to_join(node.scope().context), shape_attribute(node))};
}

Values array_concat(const OpNode& node) {
  const Value list = array_of(node).items_to_join(node.scope().context);
  PartialShape item_shape = node.shape("element_shape_except0");
  if (item_shape_of(list) || !item_shape) return ir::emit(ir::ListConcat{}, {list});
  item_shape->insert(item_shape->begin(), kUnknown);
  return ir::emit(ir::ListConcat{}, {new_list(list.dtype(), item_shape, length_of(list))});
}

Values stack_new(const OpNode& node) {
  Scope& scope = node.scope();
  const auto cell = std::make_shared<Cell>(scope.context);
  cell->write(scope.context, new_list(node.dtype("elem_type"), {}, ir::index(0)));
  scope.outputs = {Item::handle(cell)};
  return {};
}

Values stack_push(const OpNode& node) {
  store(node, push(contents(node), node[1]));
  return {node[1]};
}

Values stack_pop(const OpNode& node) {
  const Values popped = pop(contents(node));
  store(node, popped[0]);
  return {popped[1]};
}

constexpr OpEntry kOps[] = {
    {"TensorArray TensorArrayV2", array_new},
    {"TensorArrayV3", array_new, "handle flow"},
    {"TensorArrayGrad TensorArrayGradV2 TensorArrayGradV3", array_gradient, "grad_handle flow_out"},
    {"TensorArraySize TensorArraySizeV2 TensorArraySizeV3",
     [](const OpNode& n) { return Values{ir::cast(length_of(contents(n)), DType::I32)}; }},
    {"TensorArrayRead TensorArrayReadV2 TensorArrayReadV3",
     [](const OpNode& n) { return Values{get(contents(n), n[1])}; }},
    {"TensorArrayWrite TensorArrayWriteV2 TensorArrayWriteV3",
     [](const OpNode& n) { return store(n, array_of(n).write_item(contents(n), n[1], n[2])); }},
    {"TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3",
     [](const OpNode& n) { return Values{gather(contents(n), n[1], shape_attribute(n))}; }},
    {"TensorArrayPack", array_pack},
    {"TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3",
     [](const OpNode& n) { return array_scatter_rows(n, n[1], n[2]); }},
    {"TensorArrayUnpack", array_unpack},
    {"TensorArraySplit TensorArraySplitV2 TensorArraySplitV3", array_split},
    {"TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", array_concat, "value lengths"},

    {"Stack StackV2", stack_new},
    {"StackPush StackPushV2", stack_push},
    {"StackPop StackPopV2", stack_pop},
    {"TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3 StackClose StackCloseV2",
     [](const OpNode&) { return Values(); }},
};

}  // namespace

OpTable tensor_array_ops() { return kOps; }

}  // namespace thaw::tf
