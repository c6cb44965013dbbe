#pragma once

// Draining one of the readers that `thaw predict` has too.

#include "data/reader.h"
#include "train/dataset/column.h"

namespace thaw::train {

struct Decoded {
  std::vector<ColumnWriter> fields;            // Empty for one that the data lacks.
  std::vector<std::vector<std::string>> kept;  // The text of each column that was kept.
};

// Throws for the first bad row, and with `advice` for one whose shape differs from those before it.
Decoded decode_all(data::Reader& reader, int threads, std::string_view advice);

}  // namespace thaw::train
