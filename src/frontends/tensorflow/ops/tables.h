#pragma once

// The lookup table behind a handle.

#include "frontends/tensorflow/import/lowering.h"
#include "host_ops/table.h"

namespace thaw::tf {

std::shared_ptr<host_ops::Table> table_of(const OpNode& node, int position = 0);

}  // namespace thaw::tf
