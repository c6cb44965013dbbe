#include "frontends/tensorflow/ops/list_values.h"

#include "frontends/tensorflow/files/tensor_proto.h"

namespace thaw::tf::lists {
namespace {

Values with_shape(Values operands, Value item_shape) {
  if (item_shape) operands.push_back(item_shape);
  return operands;
}

// Stacking and unstacking are spelled as a gather or scatter of 0, 1, 2..., which deserves one op.
Value counts_up(Value positions) {
  return ir::reduce_all(ir::ReduceFn::Min, ir::equal(positions, ir::iota(ir::size_of(positions, 0))));
}

// An item that is not set has whatever sizes its reader asks for.
Value is_set(Value list, Value index) {
  const auto shape_if_asked = [&](int64_t size) {
    return ir::shape_of(get(list, index, ir::indices(Shape(list.rank(), size))));
  };
  return ir::reduce_all(ir::ReduceFn::Min, ir::equal(shape_if_asked(0), shape_if_asked(1)));
}

}  // namespace

Value to_int64(Value x) { return ir::cast(x, DType::I64); }

DType item_dtype(TfType declared) { return declared.is_variant() ? DType::String : storable_dtype(declared); }

DType item_dtype(const OpNode& node, std::string_view key) {
  const std::vector<TfType>& declared = node.list(key).types;
  return declared.size() == 1 && declared[0].is_variant() ? DType::String : node.dtype(key);
}

Value new_list(DType dtype, const PartialShape& item_shape, Value length) {
  return ir::apply(ir::ListNew{dtype, item_shape}, {to_int64(length)});
}

Value length_of(Value list) { return ir::apply(ir::ListLength{}, {list}); }

Value resize(Value list, Value length) { return ir::apply(ir::ListResize{}, {list, to_int64(length)}); }

Value get(Value list, Value index, Value item_shape) {
  return ir::apply(ir::ListGet{}, with_shape({list, to_int64(index)}, item_shape));
}

Value set(Value list, Value index, Value item, bool grow) {
  return ir::apply(ir::ListSet{grow}, {list, to_int64(index), item});
}

Value stack(Value list, Value item_shape) {
  return ir::apply(ir::ListStack{}, with_shape({list}, item_shape));
}

Value push(Value list, Value item) { return set(list, length_of(list), item, true); }

Values pop(Value list, Value item_shape) {
  const Value last = length_of(list) - 1;
  ir::check(last >= 0, "cannot pop from an empty list");
  const Value item = get(list, last, item_shape);
  return {resize(list, last), item};
}

Value repeat(Value count, Value list, FunctionRef<Value(Value, Value)> step) {
  return ir::while_loop(
      {ir::index(0), list}, [&](const Values& state) { return state[0] < count; },
      [&](const Values& state) { return Values{state[0] + 1, step(state[1], state[0])}; })[1];
}

Value for_each_set(Value items, Value list, FunctionRef<Value(Value, Value, Value)> step) {
  if (items.type().form == ir::Type::Form::BlankList) return list;
  return repeat(length_of(items), list, [&](Value so_far, Value i) {
    return ir::if_else(
        is_set(items, i), [&] { return Values{step(so_far, i, get(items, i))}; },
        [&] { return Values{so_far}; })[0];
  });
}

Value add_to_item(Value list, Value index, Value term) {
  return set(list, index, term + get(list, index, ir::shape_of(term)), false);
}

Value index_vector(Value positions) {
  if (positions.rank() != 1) fail("the indices must be a vector");
  return to_int64(positions);
}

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

}  // namespace thaw::tf::lists
