#pragma once

// The operations on list values that TensorList, TensorArray and Stack share. An `item_shape` that is a Value
// is an int64 vector with -1 for unknown sizes, or null.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf::lists {

Value to_int64(Value x);
Value index_vector(Value positions);  // Checks the rank, and casts to int64.

// A map collects sparse and ragged tensors as variants, which are strings here.
DType item_dtype(TfType declared);
DType item_dtype(const OpNode& node, std::string_view key);

Value new_list(DType dtype, const PartialShape& item_shape, Value length);
Value length_of(Value list);
Value resize(Value list, Value length);

// The shape that an item will have, for a list that a loop may never write to.
PartialShape item_shape_of(Value list);

Value get(Value list, Value index, Value item_shape = {});
Value set(Value list, Value index, Value item, bool grow);
Value push(Value list, Value item);
Values pop(Value list, Value item_shape = {});  // The shorter list, and the item.

// `step` takes the list and a position in [0, count), and gives the next list.
Value repeat(Value count, Value list, FunctionRef<Value(Value, Value)> step);

// The same for the positions of `items` that are set. `step` takes that item too.
Value for_each_set(Value items, Value list, FunctionRef<Value(Value, Value, Value)> step);

// Adds to an item, which takes the term's shape if it is not set.
Value add_to_item(Value list, Value index, Value term);

Value stack(Value list, Value item_shape);
Value gather(Value list, Value positions, Value item_shape);
Value scatter(Value list, Value positions, Value rows, bool grow);

using Write = FunctionRef<Value(Value list, Value index, Value item)>;

Value write_rows(Value list, Value positions, Value rows, Write write);

// Writes runs of x's rows, of the given lengths, as the items from the first on.
Value split(Value list, Value x, Value lengths, Write write);

}  // namespace thaw::tf::lists
