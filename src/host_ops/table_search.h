#pragma once

// A lookup in a table, as a host op.

#include "host_ops/table.h"

namespace thaw::host_ops {

// What the op "table_find" runs on (keys, fallback). It has a name so that an exporter can find the table.
struct TableSearch {
  Tensors operator()(std::span<const Tensor> in) const { return {table->find(in[0], in[1])}; }

  std::shared_ptr<const Table> table;
};

}  // namespace thaw::host_ops
