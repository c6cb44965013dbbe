#include "io/table_header.h"

#include <re2/re2.h>
#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "io/cells.h"

namespace thaw::io {
namespace {

// Marks for a missing value count, so that a first row of those is reported, not skipped.
bool is_value(const std::string& cell) {
  static const RE2 kMissing(R"((?i:NA|N/A|null|None)|[-?]|#N/A|#[A-Z/0]+[!?]|##+)");
  return parse_cell(cell, '.') || parse_cell(cell, ',') || RE2::FullMatch(cell, kMissing);
}

// "x1", "(area)", "1st" and "3d_area" are names. "12 kg" and "$3" are numbers in another spelling.
bool is_column_name(const std::string& cell) {
  static const RE2 kName(R"(^[^\pL\pN]*\pL|^\d+(?:st|nd|rd|th)|^\d\w*_)");
  return RE2::PartialMatch(cell, kName);
}

bool holds_data(const CsvRow& row) {
  if (filled_width(row) == 0 || is_comment(row)) return false;
  return std::ranges::any_of(row.cells, is_value) || std::ranges::none_of(row.cells, is_column_name);
}

// Whether the cells count up in ones.
bool counts_from(int64_t next, std::span<const std::string> cells) {
  return std::ranges::all_of(cells, [&](const std::string& cell) { return cell == std::to_string(next++); });
}

// pandas numbers the columns that have no names, and columns are often named for years.
bool may_be_numbered_header(const CsvRow& row) {
  static const RE2 kYear(R"(((?:19|20)\d\d))");
  std::span<const std::string> names = std::span(row.cells).first(filled_width(row));
  if (names[0].empty()) names = names.subspan(1);
  int64_t year = 0;
  return counts_from(0, names) ||
         (names.size() > 1 && RE2::FullMatch(names[0], kYear, &year) && counts_from(year, names));
}

// Under an empty corner, rows that count from 0 leave no doubt that pandas wrote the table.
bool has_counting_index(std::span<const CsvRow> rows) {
  int64_t next = 0;
  return rows[0].cells[0].empty() && std::ranges::all_of(rows.subspan(1), [&](const CsvRow& row) {
           return row.cells.empty() || row.cells[0] == std::to_string(next++);
         });
}

[[noreturn]] void refuse_line(const CsvRow& row, std::string_view why, const std::string& path) {
  fail(
      "{}: line {} may be a header or data, since {}\ngive --header-lines {} for a header, or "
      "--header-lines {} for data",
      quote(path), row.line, why, row.line, row.line - 1);
}

}  // namespace

size_t filled_width(const CsvRow& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

bool is_comment(const CsvRow& row) {
  return !row.cells.empty() && (row.cells[0] == "#" || row.cells[0].starts_with("# "));
}

size_t header_size_of_numbers(std::span<const CsvRow> rows, const std::string& path) {
  const size_t data = std::ranges::find_if(rows, holds_data) - rows.begin();
  if (data == rows.size()) return data;
  // Empty rows just above the first number are examples, as far as anyone can tell.
  size_t size = data;
  while (size > 0 && filled_width(rows[size - 1]) == 0) --size;

  const auto spans_the_table = [&](const CsvRow& row) {
    return filled_width(row) == filled_width(rows[data]);
  };
  const bool has_names = size > 0 && (is_comment(rows[size - 1]) || spans_the_table(rows[size - 1]));
  if (!has_names && data + 1 < rows.size() && may_be_numbered_header(rows[data])) {
    if (has_counting_index(rows.subspan(data))) return data + 1;
    refuse_line(rows[data], "it counts up as the names of numbered columns do", path);
  }
  // A second row of text may give units, or be an example whose values are all misspelt.
  if (size > 1 && !is_comment(rows[size - 1]) && !is_comment(rows[size - 2]) &&
      spans_the_table(rows[size - 2]))
    refuse_line(rows[size - 1], "it holds no number, but follows a line of names", path);
  return size;
}

size_t header_size_of_strings(std::span<const CsvRow> rows, std::string_view input, const std::string& path) {
  const auto first = std::ranges::find_if(rows, [](const CsvRow& row) { return !row.cells.empty(); });
  if (first == rows.end()) return rows.size();
  if (input.ends_with(":0")) input.remove_suffix(2);
  const std::string& cell = first->cells[0];
  const std::string name = cell.substr(0, cell.find_last_not_of(' ') + 1);
  if (filled_width(*first) != 1 || strcasecmp(name.c_str(), std::string(input).c_str()) != 0)
    refuse_line(*first, "the input takes strings", path);
  return first - rows.begin() + 1;
}

}  // namespace thaw::io
