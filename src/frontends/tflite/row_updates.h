#pragma once

// The converter writes an item to a tensor list by joining the rows before it, the item, and the rows after
// it. That copies the whole list in each step of a loop, in pieces whose sizes vary.

#include "frontends/tflite/files/model_file.h"

namespace thaw::tflite {

// Takes (list, row, position).
inline constexpr std::string_view kUpdateRow = "UPDATE_ROW";

// Makes each such CONCATENATION in a loop's body that op.
ModelFile with_row_updates(ModelFile model);

}  // namespace thaw::tflite
