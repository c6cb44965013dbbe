#pragma once

// A CSV or TSV file as the value of an input. No row or column appears or vanishes: where the file can be
// read in two ways, the error names the option that settles it.

#include <string>

#include "io/values.h"

namespace thaw::io {

bool is_table_name(const std::string& path);

// In the input's shape where the table plainly has it, and otherwise [rows, columns].
Tensor read_table(const std::string& path, const ExpectedValue& expected, const ValueOptions& options);

}  // namespace thaw::io
