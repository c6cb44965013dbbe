#pragma once

// Branches and loops over items, for both TF1's and TF2's control flow. They add to ir::if_else and
// ir::while_loop what the core does not know: handles, cells, absent values and obstacles.

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {

// Each side gives `count` items, and must be repeatable. If the predicate is not constant and any item is
// blocked, all the results are.
Items branch(Context& context, const NodeDef& site, const Item& predicate, size_t count,
             FunctionRef<Items(bool)> side);

// Only tensors can change from one iteration to the next. Handles and references must stay what they are.
Items loop(Context& context, const NodeDef& site, const Items& initial,
           FunctionRef<Item(const Items&)> condition, FunctionRef<Items(const Items&)> body);

// Stands in for a value that nothing will read.
Value filler(const ir::Type& type);

// A predicate's truth by TensorFlow's rule: a scalar is true unless it is zero or "", any other tensor unless
// it is empty.
Value to_bool(Value x);

}  // namespace thaw::tf
