#pragma once

// Reductions, scans and searches.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// For each value, how many elements of its row of `sorted` come before it: a binary search of all at once.
Value count_before(Value sorted, Value values, bool equal_is_before);

}  // namespace thaw::tf
