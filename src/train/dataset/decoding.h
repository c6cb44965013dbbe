#pragma once

// Draining one of the readers that `thaw predict` has too.

#include "data/reader.h"
#include "train/dataset/column.h"

namespace thaw::train {

struct Decoded {
  std::vector<ColumnWriter> fields;            // Empty for one that the data lacks.
  std::vector<std::vector<std::string>> kept;  // The text of each column that was kept.
};

struct Advice {
  std::string_view after_fault;  // Follows the reader's own.
  std::string_view for_shape;
};

// Throws for the first bad row, and for one whose shape differs from those before it.
Decoded decode_all(data::Reader& reader, int threads, const Advice& advice);

}  // namespace thaw::train
