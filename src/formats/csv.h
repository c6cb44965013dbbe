#pragma once

#include <string>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::formats {

// A table as a [rows, columns] tensor. Commas, semicolons or tabs separate the cells; so may spaces, between
// numbers. Blank lines do not count. Above numbers, lines that hold none are a heading: they are skipped, and
// `notes` is told. Booleans are true, false, 1 or 0, in any case; floats include nan and inf.
Tensor read_csv(const std::string& path, DType dtype, std::vector<std::string>* notes = nullptr);

}  // namespace thaw::formats
