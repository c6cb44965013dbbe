#pragma once

// A loop over the steps of a sequence, as recurrent layers have.

#include "ir/trace.h"

namespace thaw::ir {

// Along the first axis.
Value item_at(Value sequence, Value time);

struct Scan {
  Values state;      // After the last step.
  Values sequences;  // [length, ...] each.
};

// Runs `step(time, state)` for the times [0, steps), forwards or backwards. It returns the next state and
// then its item of each sequence, which is shaped like the same entry of `items_like`. Later items are zeros.
Scan scan(Value steps, Value length, bool backwards, const Values& initial, const Values& items_like,
          FunctionRef<Values(Value time, const Values& state)> step);

}  // namespace thaw::ir
