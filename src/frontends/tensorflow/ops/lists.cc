// TF2's TensorList, which is a value.

#include "frontends/tensorflow/ops/lists.h"

#include "frontends/tensorflow/import/regions.h"
#include "frontends/tensorflow/ops/list_values.h"

namespace thaw::tf {
namespace {

using namespace lists;

// TensorFlow spells an unknown rank as the scalar -1.
Value shape_input(const OpNode& node, int position) {
  const Value shape = node[position];
  if (shape.rank() == 0) return {};
  if (shape.dim(0) == kUnknown) needs_static("the rank of a list's items must be known before the run");
  return to_int64(shape);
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
  const DType dtype =
      node.op() == "TensorListReserve" ? item_dtype(node, "element_dtype") : node.dtype("element_dtype");
  return new_list(dtype, known_part(item_shape), length);
}

// The gradient of a branch in a loop stacks up optionals. Their list is absent until an item gives its dtype.
bool holds_optionals(const OpNode& node) {
  const std::vector<TfType>& types = node.list("element_dtype").types;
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
    ir::check((node[3] < 0) | ir::equal(length_of(list), to_int64(node[3])),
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
        {to_int64(node[2]), ir::broadcast(ir::take(item_shape, 0, 0), ir::make_shape({count}))}, 0);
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
  return {for_each_set(
      x, blank, [](Value list, Value i, Value item) { return set(list, i, ir::zeros_like(item), false); })};
}

Value add_variants(Value a, Value b) {
  if (!a || a.type().form == ir::Type::Form::BlankList) return b;
  if (b.type().form == ir::Type::Form::BlankList) return a;
  if (!a.type().is_list()) return a + b;
  ir::check(ir::equal(length_of(a), length_of(b)), "the lists must have one length");
  return for_each_set(b, a, &add_to_item);
}

Values variant_sum(const OpNode& node) {
  Value sum;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.scope().input(i).is_absent()) sum = add_variants(sum, node[i]);
  }
  return {sum};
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
};

}  // namespace

Lowering variant_lowering(const NodeDef& node) {
  if (!has_op(node, "ZerosLike AddN")) return nullptr;
  const Attribute* type = find_attribute(node, "T");
  if (!type || type->types.empty() || !type->types[0].is_variant()) return nullptr;
  return node.op == "AddN" ? variant_sum : variant_zeros;
}

OpTable list_ops() { return kOps; }

}  // namespace thaw::tf
