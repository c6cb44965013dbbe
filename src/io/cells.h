#pragma once

// The cells of a table as numbers or strings.

#include <optional>
#include <span>
#include <string>

#include "io/csv.h"
#include "thaw/tensor.h"

namespace thaw::io {

// Also nan, inf, true and false, in any case. `decimal` is a point or a comma.
std::optional<double> parse_cell(std::string cell, char decimal);

// A comma where some cell shows that it cannot be grouping thousands, and otherwise a point.
char find_decimal_mark(std::span<const CsvRow> rows, char separator, const std::string& path);

// [rows, columns], from rows of one width. Errors name the line and the column.
Tensor numbers_of(std::span<const CsvRow> rows, DType dtype, char decimal, const std::string& path);
Tensor strings_of(std::span<CsvRow> rows, const std::string& path);

}  // namespace thaw::io
