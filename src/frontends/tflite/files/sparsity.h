#pragma once

// Weights that are stored without their zeros.

#include "io/flat_table.h"
#include "thaw/tensor.h"

namespace thaw::tflite {

// `elements` are the stored ones, and `sparsity` says where in `shape` each belongs.
Tensor densify(io::FlatTable sparsity, const Tensor& elements, const Shape& shape);

}  // namespace thaw::tflite
