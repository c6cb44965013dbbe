#include "io/csv.h"

#include <csv.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace thaw::io {
namespace {

// With its line end. Python writes "\r\r\n" on Windows, unless it is told not to.
std::string_view first_line(std::string_view text) {
  const size_t end = std::min(text.find_first_of("\r\n"), text.size());
  const std::string_view rest = text.substr(end);
  return text.substr(0, end + (rest.starts_with("\r\r\n") ? 3 : rest.starts_with("\r\n") ? 2 : 1));
}

}  // namespace

char find_separator(std::string_view text, std::string_view candidates) {
  // Backwards, since a quoted cell may span lines.
  std::string unquoted;
  bool quoted = false;
  for (size_t end = text.find_last_not_of(" \t\r\n") + 1; end > 0; --end) {
    const char letter = text[end - 1];
    quoted ^= letter == '"';
    if (!quoted && (letter == '\r' || letter == '\n')) break;
    if (!quoted) unquoted += letter;
  }
  unquoted.resize(unquoted.find_last_not_of(' ') + 1);
  const size_t found = candidates.find_first_of(unquoted);
  return found == std::string_view::npos ? ',' : candidates[found];
}

std::vector<CsvRow> split_csv(std::string_view text, char separator, bool trim, const std::string& path) {
  struct State {
    std::vector<CsvRow> rows;
    bool within_row = false;
  } state;
  const auto end_cell = [](void* cell, size_t size, void* opaque) {
    static_cast<State*>(opaque)->rows.back().cells.emplace_back(static_cast<const char*>(cell), size);
  };
  const auto end_row = [](int, void* opaque) { static_cast<State*>(opaque)->within_row = false; };

  csv_parser parser;
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, separator);
  if (!trim) csv_set_space_func(&parser, [](unsigned char) { return 0; });
  // Fed a line at a time, to keep count.
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = first_line(text);
    text.remove_prefix(line.size());
    if (!state.within_row) {
      state.rows.push_back({number});
      if (line.find_first_not_of(separator == '\t' ? " \r\n" : " \t\r\n") == std::string_view::npos) continue;
    }
    state.within_row = true;
    if (csv_parse(&parser, line.data(), line.size(), end_cell, end_row, &state) != line.size())
      throw std::bad_alloc();
  }
  // Any sooner, this would refuse a stray quote in a cell.
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, end_cell, end_row, &state) != 0)
    fail("{}, line {}: a quotation mark is never closed", quote(path), state.rows.back().line);
  for (CsvRow& row : state.rows) {
    if (separator == ' ' && row.cells.size() > 1) std::erase(row.cells, "");
  }
  return std::move(state.rows);
}

}  // namespace thaw::io
