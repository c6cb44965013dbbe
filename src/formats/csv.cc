#include "formats/csv.h"

#include <csv.h>
#include <strings.h>

#include <charconv>
#include <optional>

#include "base/error.h"
#include "formats/file.h"
#include "formats/foreign_files.h"
#include "formats/values.h"

namespace thaw::formats {
namespace {

struct Row {
  int64_t line = 1;
  std::vector<std::string> cells;
};

struct Table {
  std::vector<Row> rows;
  char separator = ',';
};

// By the last line, which is data and not a heading. Commas come after semicolons and tabs, because those
// are what spreadsheets use where the decimal mark is a comma.
char find_separator(std::string_view text, bool holds_numbers) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  std::string unquoted;
  bool quoted = false;
  for (char letter : text.substr(text.find_last_of("\r\n") + 1)) {
    quoted ^= letter == '"';
    if (!quoted && (letter != ' ' || !unquoted.empty())) unquoted += letter;
  }
  // Free text has semicolons and spaces of its own.
  for (char separator : std::string_view(holds_numbers ? ";\t, " : "\t,")) {
    if (unquoted.find(separator) != std::string::npos) return separator;
  }
  return ',';
}

Table split(std::string_view text, bool holds_numbers, const std::string& path) {
  Table table{{Row{}}, find_separator(text, holds_numbers)};
  const auto end_cell = [](void* cell, size_t size, void* state) {
    static_cast<Table*>(state)->rows.back().cells.emplace_back(static_cast<const char*>(cell), size);
  };
  const auto end_row = [](int, void* state) { static_cast<Table*>(state)->rows.emplace_back(); };

  csv_parser parser;
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, table.separator);
  if (!holds_numbers) csv_set_space_func(&parser, [](unsigned char) { return 0; });
  // Fed a line at a time, to keep count.
  for (int64_t line = 1; !text.empty(); ++line) {
    const size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
    if (table.rows.back().cells.empty()) table.rows.back().line = line;
    if (csv_parse(&parser, text.data(), size, end_cell, end_row, &table) != size) throw std::bad_alloc();
    text.remove_prefix(size);
  }
  // Any sooner, this would refuse a stray quote in a cell.
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, end_cell, end_row, &table) != 0) {
    fail("{}, line {}: a quotation mark is never closed", quote(path), table.rows.back().line);
  }
  return table;
}

// Spreadsheets pad a table with empty rows and columns, and aligned text pads it with spaces.
void drop_padding(Table& table) {
  for (Row& row : table.rows) {
    if (table.separator == ' ') std::erase(row.cells, "");
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  }
  std::erase_if(table.rows, [](const Row& row) { return row.cells.empty(); });
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<double> parse_real(std::string cell, bool decimal_comma) {
  if (strcasecmp(cell.c_str(), "true") == 0) return 1;
  if (strcasecmp(cell.c_str(), "false") == 0) return 0;
  if (decimal_comma) std::ranges::replace(cell, ',', '.');
  return parse_number<double>(cell);
}

// "1,5" can only be a fraction. "1,500" could be a thousand and a half, so another cell must settle it.
bool uses_decimal_commas(const Table& table) {
  bool settled = false;
  for (const Row& row : table.rows) {
    for (const std::string& cell : row.cells) {
      const size_t comma = cell.find(',');
      if (comma == std::string::npos && cell.find('.') != std::string::npos && parse_real(cell, false))
        return false;
      if (comma == std::string::npos || !parse_real(cell, true)) continue;
      settled |= cell.size() - comma != 4 || cell.starts_with("0,") || cell.starts_with("-0,");
    }
  }
  return settled;
}

// Also "$12", "5%" and the marks for a missing value, so that a first row of those is reported, not skipped.
bool looks_like_data(const std::string& cell) {
  for (const char* mark : {"NA", "N/A", "null", "None", "-", "?"}) {
    if (strcasecmp(cell.c_str(), mark) == 0) return true;
  }
  const bool is_spreadsheet_error = cell.size() > 1 && cell[0] == '#' && cell[1] != ' ';
  const size_t start = cell.find_first_not_of("+-($. ");
  const bool starts_with_digit = start != std::string::npos && cell[start] >= '0' && cell[start] <= '9';
  return is_spreadsheet_error || starts_with_digit || parse_real(cell, true);
}

void drop_heading(Table& table, const std::string& path, std::vector<std::string>* notes) {
  const auto data = std::ranges::find_if(table.rows, [](const Row& row) {
    const bool is_comment = row.cells[0] == "#" || row.cells[0].starts_with("# ");
    return !is_comment && std::ranges::any_of(row.cells, looks_like_data);
  });
  if (data == table.rows.begin() || data == table.rows.end()) return;
  if (notes)
    notes->push_back(fmt::format("skipped the heading above line {} of {}", data->line, quote(path)));
  table.rows.erase(table.rows.begin(), data);
}

Shape shape_of(const Table& table, const std::string& path) {
  if (table.rows.empty()) return {0, 0};
  const Row& first = table.rows.front();
  for (const Row& row : table.rows) {
    if (row.cells.size() == first.cells.size()) continue;
    fail("{}: line {} has {} cell(s), but line {} has {}\ngive every row the same number of values",
         quote(path), row.line, row.cells.size(), first.line, first.cells.size());
  }
  return {std::ssize(table.rows), std::ssize(first.cells)};
}

// A double would round long integers.
template <class Integer>
std::optional<Tensor> parse_integers(const Table& table, const Shape& shape) {
  Tensor tensor(dtype_of<Integer>, shape);
  Integer* element = tensor.data<Integer>();
  for (const Row& row : table.rows) {
    for (const std::string& cell : row.cells) {
      const std::optional<Integer> value = parse_number<Integer>(cell);
      if (!value) return std::nullopt;
      *element++ = *value;
    }
  }
  return tensor;
}

Tensor parse_reals(const Table& table, const Shape& shape, const std::string& path) {
  const bool decimal_comma = uses_decimal_commas(table);
  Tensor tensor(DType::F64, shape);
  double* element = tensor.data<double>();
  for (const Row& row : table.rows) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      const std::optional<double> value = parse_real(row.cells[column], decimal_comma);
      if (!value) {
        fail(
            "{}, line {}, column {}: {} is not a plain number\nwrite numbers as 1234.5, and a missing one as "
            "nan",
            quote(path), row.line, column + 1, quote(row.cells[column]));
      }
      *element++ = *value;
    }
  }
  return tensor;
}

}  // namespace

Tensor read_csv(const std::string& path, DType dtype, std::vector<std::string>* notes) {
  const std::string text = read_text_file(path);
  if (!text.empty()) reject_stand_in(path, text);
  Table table = split(text, dtype != DType::String, path);
  if (dtype == DType::String) {
    table.rows.pop_back();
    Tensor tensor(dtype, shape_of(table, path));
    std::string* element = tensor.data<std::string>();
    for (Row& row : table.rows) element = std::ranges::move(row.cells, element).out;
    return tensor;
  }
  drop_padding(table);
  drop_heading(table, path, notes);
  const Shape shape = shape_of(table, path);
  std::optional<Tensor> exact;
  if (is_integer(dtype)) {
    exact =
        dtype == DType::U64 ? parse_integers<uint64_t>(table, shape) : parse_integers<int64_t>(table, shape);
  }
  return convert_losslessly(exact ? *exact : parse_reals(table, shape, path), dtype);
}

}  // namespace thaw::formats
