// TF2's TensorList, which is a value, and TF1's TensorArray and Stack, which are cells that hold a list.

#include "import/ops/lists.h"

#include "import/regions.h"

namespace thaw::import {
namespace {

// What the three have in common. An `item_shape` is an int64 vector with -1 for unknown sizes, or null.

Value as_index(Value x) { return ir::cast(x, DType::I64); }

Values with_shape(Values operands, Value item_shape) {
  if (item_shape) operands.push_back(item_shape);
  return operands;
}

Value new_list(DType dtype, const PartialShape& item_shape, Value length) {
  return ir::apply(ir::ListNew{dtype, item_shape}, {as_index(length)});
}

Value length_of(Value list) { return ir::apply(ir::ListLength{}, {list}); }

Value resize(Value list, Value length) { return ir::apply(ir::ListResize{}, {list, as_index(length)}); }

Value get(Value list, Value index, Value item_shape = {}) {
  return ir::apply(ir::ListGet{}, with_shape({list, as_index(index)}, item_shape));
}

Value set(Value list, Value index, Value item, bool grow) {
  return ir::apply(ir::ListSet{grow}, {list, as_index(index), item});
}

Value stack(Value list, Value item_shape) {
  return ir::apply(ir::ListStack{}, with_shape({list}, item_shape));
}

Value push(Value list, Value item) { return set(list, length_of(list), item, true); }

// The shorter list, and the item.
Values pop(Value list, Value item_shape = {}) {
  const Value last = length_of(list) - 1;
  ir::check(last >= 0, "cannot pop from an empty list");
  const Value item = get(list, last, item_shape);
  return {resize(list, last), item};
}

// `step` takes the list and a position in [0, count), and gives the next list.
Value repeat(Value count, Value list, FunctionRef<Value(Value, Value)> step) {
  return ir::while_loop(
      {ir::index(0), list}, [&](const Values& state) { return state[0] < count; },
      [&](const Values& state) { return Values{state[0] + 1, step(state[1], state[0])}; })[1];
}

Value index_vector(Value positions) {
  if (positions.rank() != 1) fail("the indices must be a vector");
  return as_index(positions);
}

// Stacking and unstacking are spelled as a gather or scatter of 0, 1, 2..., which deserves one op.
Value counts_up(Value positions) {
  return ir::reduce_all(ir::ReduceFn::Min, ir::equal(positions, ir::iota(ir::size_of(positions, 0))));
}

// The type that an item will have, for a list that a loop may never write to.
PartialShape item_shape_of(Value list) {
  const ir::Type& type = list.type();
  return type.form == ir::Type::Form::List || !type.shape.empty() ? type.shape : PartialShape();
}

Value gather(Value list, Value positions, Value item_shape) {
  positions = index_vector(positions);
  const Value count = ir::size_of(positions, 0);
  const auto pick = [&] {
    const Value picked =
        repeat(count, new_list(list.dtype(), item_shape_of(list), count), [&](Value result, Value i) {
          return set(result, i, get(list, ir::gather(positions, i), item_shape), false);
        });
    return Values{stack(picked, item_shape)};
  };
  const Value is_whole = ir::equal(count, length_of(list)) & counts_up(positions);
  return ir::if_else(is_whole, [&] { return Values{stack(list, item_shape)}; }, pick)[0];
}

using Write = FunctionRef<Value(Value list, Value index, Value item)>;

Value write_rows(Value list, Value positions, Value rows, Write write) {
  const Value count = ir::size_of(positions, 0);
  ir::check(ir::equal(count, ir::size_of(rows, 0)), "there must be as many indices as rows");
  return repeat(count, list, [&](Value result, Value i) {
    return write(result, ir::gather(positions, i), ir::gather(rows, i));
  });
}

Value scatter(Value list, Value positions, Value rows, bool grow) {
  positions = index_vector(positions);
  if (rows.dtype() != list.dtype()) fail("the rows are not of the list's dtype");
  const Value count = ir::size_of(positions, 0);
  const Value fits = grow ? count >= length_of(list) : ir::equal(count, length_of(list));
  const Value is_whole = fits & ir::equal(count, ir::size_of(rows, 0)) & counts_up(positions);
  const auto write = [&](Value into, Value index, Value item) { return set(into, index, item, grow); };
  return ir::if_else(
      is_whole, [&] { return Values{ir::apply(ir::ListFrom{}, {rows})}; },
      [&] { return Values{write_rows(list, positions, rows, write)}; })[0];
}

Value split(Value list, Value x, Value lengths, Write write) {
  lengths = index_vector(lengths);
  ir::check(ir::equal(ir::reduce_all(ir::ReduceFn::Sum, lengths), ir::size_of(x, 0)) &
                ir::reduce_all(ir::ReduceFn::Min, lengths >= 0),
            "the lengths must add up to the tensor's first size", {lengths});
  const Value starts = ir::cumulative_sum(lengths, 0, true);
  return repeat(ir::size_of(lengths, 0), list, [&](Value result, Value i) {
    return write(result, i, ir::slice_axis(x, 0, ir::gather(starts, i), ir::gather(lengths, i)));
  });
}

// TensorList

// TensorFlow spells an unknown rank as the scalar -1.
Value shape_input(const OpNode& node, int position) {
  const Value shape = node[position];
  if (shape.rank() == 0) return {};
  if (shape.dim(0) == kUnknown) needs_static("the rank of a list's items must be known before the run");
  return as_index(shape);
}

PartialShape known_part(Value item_shape) {
  if (!item_shape) return {};
  Shape shape;
  for (const std::optional<int64_t> size : ir::known_elements(item_shape))
    shape.push_back(std::max(size.value_or(kUnknown), kUnknown));
  return shape;
}

// The shape of an unset item: what the list was declared with, completed by the given input.
Value unset_shape(const OpNode& node, int position) {
  const Value declared = node.scope().input(0).item_shape;
  const Value given = shape_input(node, position);
  if (!declared || !given) return declared ? declared : given;
  return ir::maximum(declared, given);
}

Values give_list(const OpNode& node, Value list, Value item_shape) {
  Item item = Item::tensor(list);
  if (item_shape && !item_shape.constant()) item.item_shape = item_shape;
  node.scope().outputs = {item};
  return {};
}

Values give_changed_list(const OpNode& node, Value list) {
  return give_list(node, list, node.scope().input(0).item_shape);
}

Value declared_list(const OpNode& node, Value item_shape, Value length) {
  // A map over a ragged tensor collects its rows as variants, which ragged.cc encodes as strings.
  const std::vector<formats::TfType>& declared = node.list("element_dtype").types;
  const bool holds_rows =
      node.op() == "TensorListReserve" && declared.size() == 1 && declared[0].is_variant();
  return new_list(holds_rows ? DType::String : node.dtype("element_dtype"), known_part(item_shape), length);
}

// The gradient of a branch in a loop stacks up optionals. Such a list is absent until an item shows its
// dtype.
bool holds_optionals(const OpNode& node) {
  const std::vector<formats::TfType>& types = node.list("element_dtype").types;
  return !types.empty() && types[0].is_variant();
}

Values list_push(const OpNode& node) {
  const Scope& scope = node.scope();
  if (!holds_optionals(node)) return give_changed_list(node, push(node[0], node[1]));
  if (scope.input(1).is_absent()) {
    return {scope.input(0).is_absent() ? Value() : push(node[0], filler({node[0].dtype(), node[0].shape()}))};
  }
  if (node[1].type().is_list()) unsupported("a list of lists is not supported");
  return {
      push(scope.input(0).is_absent() ? new_list(node[1].dtype(), node[1].shape(), ir::index(0)) : node[0],
           node[1])};
}

Values list_new(const OpNode& node) {
  if (node.op() == "EmptyTensorList" && holds_optionals(node)) return {Value()};
  const Value item_shape = shape_input(node, 0);
  const Value length = node.op() == "EmptyTensorList" ? ir::index(0) : node[1];
  return give_list(node, declared_list(node, item_shape, length), item_shape);
}

Values list_stack(const OpNode& node) {
  const int64_t count = node.integer("num_elements", -1);
  const Value stacked = stack(node[0], unset_shape(node, 1));
  if (count < 0) return {stacked};
  ir::check(ir::equal(length_of(node[0]), ir::index(count)),
            fmt::format("the list must have {} items", count));
  return {stacked};
}

Values list_pop(const OpNode& node) {
  if (node.scope().input(0).is_absent()) return {Value(), Value()};
  const Values popped = pop(node[0], holds_optionals(node) ? Value() : unset_shape(node, 1));
  give_changed_list(node, popped[0]);
  return {popped[1]};
}

Values list_scatter(const OpNode& node) {
  const Value item_shape = shape_input(node, 2);
  const Value length = node.input_count() > 3 ? ir::maximum(node[3], 0) : ir::index(0);
  const Value list = scatter(declared_list(node, item_shape, length), node[1], node[0], true);
  if (node.input_count() > 3) {
    ir::check((node[3] < 0) | ir::equal(length_of(list), as_index(node[3])),
              "an index is beyond the list's length");
  }
  return give_list(node, list, item_shape);
}

Values list_split(const OpNode& node) {
  Shape item_shape = node[0].shape();
  if (item_shape.empty()) fail("a scalar cannot be split");
  item_shape[0] = kUnknown;
  return {split(new_list(node[0].dtype(), item_shape, ir::size_of(node[2])), node[0], node[2],
                [](Value list, Value index, Value item) { return set(list, index, item, false); })};
}

// Items that are not set become zeros, as many rows of them as `leading_dims` or the items' shape says.
Values list_concat(const OpNode& node) {
  Value list = node[0];
  const Value item_shape = node.input_count() > 1 ? unset_shape(node, 1) : Value();
  if (item_shape && item_shape.dim(0) > 0 && (node[2].dim(0) != 0 || node.scope().input(0).item_shape)) {
    const Value count = length_of(list);
    const Value rows = ir::concat(
        {as_index(node[2]), ir::broadcast(ir::take(item_shape, 0, 0), ir::make_shape({count}))}, 0);
    const Value rest = ir::slice_axis(item_shape, 0, ir::index(1), ir::index(item_shape.dim(0) - 1));
    list = repeat(count, list, [&](Value result, Value i) {
      return set(result, i, get(result, i, ir::make_shape({ir::gather(rows, i), rest})), false);
    });
  }
  return ir::emit(ir::ListConcat{}, {list});
}

Values list_append(const OpNode& node) {
  return {
      repeat(length_of(node[1]), node[0], [&](Value list, Value i) { return push(list, get(node[1], i)); })};
}

Values list_item_shape(const OpNode& node) {
  const Value declared = node.scope().input(0).item_shape;
  const PartialShape known = item_shape_of(node[0]);
  return {ir::cast(declared ? declared
                   : known  ? ir::indices(*known)
                            : ir::index(-1),
                   node.dtype("shape_type"))};
}

Values variant_zeros(const OpNode& node) {
  if (node.scope().input(0).is_absent()) return {Value()};
  const Value x = node[0];
  if (!x.type().is_list()) return {ir::zeros_like(x)};
  const Value blank = new_list(x.dtype(), item_shape_of(x), length_of(x));
  if (x.type().form == ir::Type::Form::BlankList || is_static(x.shape()))
    return give_changed_list(node, blank);
  return {repeat(length_of(x), blank,
                 [&](Value list, Value i) { return set(list, i, ir::zeros_like(get(x, i)), false); })};
}

Value add_variants(Value a, Value b) {
  if (!a || a.type().form == ir::Type::Form::BlankList) return b;
  if (b.type().form == ir::Type::Form::BlankList) return a;
  if (!a.type().is_list()) return a + b;
  ir::check(ir::equal(length_of(a), length_of(b)), "the lists must have one length");
  return repeat(length_of(a), a,
                [&](Value sum, Value i) { return set(sum, i, get(sum, i) + get(b, i), false); });
}

Values variant_sum(const OpNode& node) {
  Value sum;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.scope().input(i).is_absent()) sum = add_variants(sum, node[i]);
  }
  return {sum};
}

// TensorArray. Its flow tensors only order the ops, which the edges do anyway, so they are constants.

class TensorArray final : public Cell {
 public:
  TensorArray(Context& context, bool grows) : Cell(context), grows_(grows) {}
  TensorArray(CellId id) : Cell(id), grows_(true), is_gradient_(true) {}

  bool grows() const { return grows_; }
  bool is_gradient() const { return is_gradient_; }

  // Writing twice to one place is what sums a gradient.
  Value write_item(Value list, Value index, Value item) const {
    if (!is_gradient_) return set(list, index, item, grows_);
    return set(list, index, item + get(list, index, ir::shape_of(item)), false);
  }

  // One for each call of tf.gradients.
  std::shared_ptr<TensorArray> gradient(const std::string& source) {
    std::shared_ptr<TensorArray>& array = gradients_[source];
    if (!array)
      array = std::make_shared<TensorArray>(CellId(id().first, static_cast<int>(gradients_.size())));
    return array;
  }

 private:
  bool grows_;
  bool is_gradient_ = false;
  std::map<std::string, std::shared_ptr<TensorArray>> gradients_;
};

TensorArray& array_of(const OpNode& node) {
  auto* array = dynamic_cast<TensorArray*>(node.resource(0).get());
  if (!array) fail("input 0 is not a TensorArray");
  return *array;
}

Value contents(const OpNode& node) { return node.scope().storage(0)->read(node.scope().context); }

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
  array->write(scope.context, new_list(node.dtype("dtype"), node.shape("element_shape"), node[0]));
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
  const TensorArray& array = array_of(node);
  const Value list = contents(node);
  if (!array.grows()) {
    ir::check(ir::equal(ir::size_of(node[2]), length_of(list)),
              "there must be as many lengths as the array has items");
  }
  return store(node, split(list, node[1], node[2], [&](Value into, Value index, Value item) {
                 return array.write_item(into, index, item);
               }));
}

Values array_concat(const OpNode& node) {
  const Value list = contents(node);
  PartialShape item_shape = node.shape("element_shape_except0");
  if (item_shape_of(list) || !item_shape) return ir::emit(ir::ListConcat{}, {list});
  item_shape->insert(item_shape->begin(), kUnknown);
  return ir::emit(ir::ListConcat{}, {new_list(list.dtype(), item_shape, length_of(list))});
}

// Stack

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
    {"EmptyTensorList TensorListReserve", list_new},
    {"TensorListFromTensor", [](const OpNode& n) { return ir::emit(ir::ListFrom{}, {n[0]}); }},
    {"TensorListLength", [](const OpNode& n) { return Values{ir::cast(length_of(n[0]), DType::I32)}; }},
    {"TensorListElementShape", list_item_shape},
    {"TensorListResize", [](const OpNode& n) { return give_changed_list(n, resize(n[0], n[1])); }},
    {"TensorListGetItem", [](const OpNode& n) { return Values{get(n[0], n[1], unset_shape(n, 2))}; }},
    {"TensorListSetItem",
     [](const OpNode& n) {
       return give_changed_list(n, set(n[0], n[1], n[2], n.flag("resize_if_index_out_of_bounds", false)));
     }},
    {"TensorListPushBack", list_push},
    {"TensorListPopBack", list_pop, "output_handle tensor"},
    {"TensorListStack", list_stack},
    {"TensorListGather", [](const OpNode& n) { return Values{gather(n[0], n[1], unset_shape(n, 2))}; }},
    {"TensorListScatter TensorListScatterV2", list_scatter},
    {"TensorListScatterIntoExistingList",
     [](const OpNode& n) { return give_changed_list(n, scatter(n[0], n[2], n[1], true)); }},
    {"TensorListSplit", list_split},
    {"TensorListConcat TensorListConcatV2", list_concat, "tensor lengths"},
    {"TensorListConcatLists", list_append},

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
    {"TensorArrayPack", [](const OpNode& n) { return Values{stack(contents(n), shape_attribute(n))}; }},
    {"TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3",
     [](const OpNode& n) { return array_scatter_rows(n, n[1], n[2]); }},
    {"TensorArrayUnpack",
     [](const OpNode& n) { return array_scatter_rows(n, ir::iota(ir::size_of(n[1], 0)), n[1]); }},
    {"TensorArraySplit TensorArraySplitV2 TensorArraySplitV3", array_split},
    {"TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", array_concat, "value lengths"},

    {"Stack StackV2", stack_new},
    {"StackPush StackPushV2", stack_push},
    {"StackPop StackPopV2", stack_pop},
    {"TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3 StackClose StackCloseV2",
     [](const OpNode&) { return Values(); }},
};

}  // namespace

Lowering variant_lowering(const formats::NodeDef& node) {
  if (!has_op(node, "ZerosLike AddN")) return nullptr;
  const formats::Attribute* type = find_attribute(node, "T");
  if (!type || type->types.empty() || !type->types[0].is_variant()) return nullptr;
  return node.op == "AddN" ? variant_sum : variant_zeros;
}

OpTable list_ops() { return kOps; }

}  // namespace thaw::import
