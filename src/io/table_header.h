#pragma once

// Tells a table's header from its data, and refuses where a line could be either.

#include <span>
#include <string>

#include "io/csv.h"

namespace thaw::io {

// The number of cells up to the last that is not empty.
size_t filled_width(const CsvRow& row);

// As numpy.savetxt writes a header.
bool is_comment(const CsvRow& row);

// pandas and R put the rows' labels first, under no name. pandas calls that column "Unnamed: 0" on reading.
inline bool heads_row_labels(std::string_view name) { return name.empty() || name.starts_with("Unnamed: 0"); }

// How many rows lie above the data, in a table of numbers and in one of strings for the named input.
size_t header_size_of_numbers(std::span<const CsvRow> rows, const std::string& path);
size_t header_size_of_strings(std::span<const CsvRow> rows, std::string_view input, const std::string& path);

}  // namespace thaw::io
