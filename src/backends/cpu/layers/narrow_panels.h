#pragma once

// Packing weights as bfloat16, int16 or int8.

#include "backends/cpu/layers/panels.h"

namespace thaw::cpu {

// Fills one panel of `width` words a row, from the given columns of the matrix. For integers, each column
// also gets its sum, and its scale unless it was of bytes already, in `columns`.
void pack_narrow_panel(const Tensor& tensor, const PackedMatrix::Source& source, int64_t first_column,
                       int64_t count, int64_t width, float* panel, ColumnScales<float> columns);

}  // namespace thaw::cpu
