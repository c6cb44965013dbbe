#pragma once

// Delimited text as rows of cells. What they mean is for table.h to say.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::io {

struct CsvRow {
  int64_t line = 1;
  std::vector<std::string> cells;  // A blank line has none.
  int64_t first_column = 1;        // Of those cells, in the file.
};

// The first of the candidates that the last line has outside quotes, or else a comma.
char find_separator(std::string_view text, std::string_view candidates);

// With `trim`, a cell loses the spaces around it. Spaces as separators may come several at a time.
std::vector<CsvRow> split_csv(std::string_view text, char separator, bool trim, const std::string& path);

}  // namespace thaw::io
