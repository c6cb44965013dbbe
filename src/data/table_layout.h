#pragma once

// Finds, from the start of a table, where its data begins and which columns feed which field.

#include "data/formats.h"

namespace thaw::data {

struct TableLayout {
  // "column 3", or `column "age"`.
  std::string describe(size_t column) const;

  char separator = ',';
  bool trims = false;           // Whether text loses the spaces around it. Numbers always do.
  std::optional<char> decimal;  // Unless no number at the start shows it.
  int64_t header_lines = 0;
  Names names;  // Of the columns, if the table has a header.
  size_t width = 0;

  std::vector<std::vector<size_t>> columns;  // For each field; none if the table lacks it.
  std::vector<size_t> kept;
};

TableLayout find_layout(const std::string& path, const Request& request);

}  // namespace thaw::data
