#include "io/table.h"

#include <re2/re2.h>
#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "io/cells.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/table_header.h"

namespace thaw::io {
namespace {

// A table has two axes whatever it stands for: a row for each example, or all the values in one line.
Tensor fit_table(const Tensor& table, const PartialShape& expected) {
  const bool is_line = table.dim(0) == 1 || table.dim(1) == 1;
  if (!expected)
    return table.size() == 1 ? table.reshaped({}) : is_line ? table.reshaped({table.size()}) : table;
  Shape shape = *expected;
  if (shape.size() > 1 && shape[0] == kUnknown &&
      element_count(std::span(shape).subspan(1)) == table.dim(1)) {
    shape[0] = table.dim(0);
  } else if (shape.size() > 2 && shape[0] == kUnknown) {
    shape[0] = 1;
  }
  if (std::ranges::count(shape, kUnknown) == 1 && (is_line || shape.size() > 2)) {
    int64_t& open = *std::ranges::find(shape, kUnknown);
    open = 1;
    // Only one example is taken from a line, so that a table of the wrong width is never cut into rows.
    if (shape.size() == 1 || &open != &shape[0])
      open = table.size() / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != table.size()) return table;
  // The table's columns must be whole trailing axes.
  bool keeps_rows = is_line;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    keeps_rows |= element_count(std::span(shape).subspan(axis)) == table.dim(1);
  }
  return keeps_rows ? table.reshaped(shape) : table;
}

bool is_blank_line(const CsvRow& row) { return row.cells.empty(); }

class TableReader {
 public:
  TableReader(const std::string& path, const ExpectedValue& expected, const ValueOptions& options)
      : path_(path),
        expected_(expected),
        format_(options.table),
        notes_(options.notes),
        holds_strings_(expected.dtype == DType::String) {}

  Tensor read() {
    const std::optional<char> given_decimal = format_.decimal_mark();
    split();
    drop_footer();
    drop_header();
    if (std::ranges::all_of(rows_, is_blank_line)) fail("{} holds no values", quote(path_));
    drop_row_labels();
    const size_t width = settle_width();
    if (!format_.header_lines) expect_header_of(width);
    drop_blank_lines(width);
    if (format_.separator.empty()) expect_whole_values(width);

    if (holds_strings_) return strings_of(rows_, path_);
    const char decimal =
        given_decimal ? *given_decimal : find_decimal_mark(rows_, separator_, path_).value_or('.');
    return numbers_of(rows_, expected_.dtype.value_or(DType::F32), decimal, path_);
  }

 private:
  void note(const std::string& text) const {
    if (notes_) notes_->push_back(text);
  }

  // Whether the input's shape asks for rows of this width, and does not merely allow them.
  bool input_has_width(size_t width) const {
    const Shape shape = expected_.shape.value_or(Shape{kUnknown, kUnknown});
    if (shape.size() <= 1 && width == 1) return true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (element_count(std::span(shape).subspan(axis)) == width) return true;
    }
    return false;
  }

  char choose_separator(std::string_view text) const {
    if (const std::optional<char> given = format_.separator_mark()) return *given;
    if (has_extension(path_, ".tsv")) return '\t';
    // Spreadsheets use semicolons or tabs where the decimal mark is a comma. Free text has semicolons and
    // spaces of its own.
    if (!holds_strings_) return find_separator(text, ";\t, ");
    const bool has_columns = expected_.shape && expected_.shape->size() > 1 && expected_.shape->back() > 1;
    return find_separator(text, has_columns ? "\t,;" : "\t,");
  }

  void split() {
    const std::string text = read_text_file(path_);
    if (!text.empty()) reject_stand_in(path_, text);
    separator_ = choose_separator(text);
    rows_ = split_csv(text, separator_, !holds_strings_ || format_.separator.ends_with(' '), path_);
  }

  void drop_footer() {
    const auto drop_blank_end = [&] {
      while (!rows_.empty() && is_blank_line(rows_.back())) rows_.pop_back();
    };
    drop_blank_end();
    if (format_.footer_lines) {
      rows_.resize(rows_.size() - std::min<size_t>(*format_.footer_lines, rows_.size()));
      return drop_blank_end();
    }
    // Spreadsheets pad a table with such rows, but pandas writes them for examples that have no values.
    const auto filled = std::find_if(rows_.rbegin(), rows_.rend(), filled_width);
    if (filled != rows_.rbegin() && filled != rows_.rend() && rows_.back().cells.size() > 1) {
      fail(
          "{}: from line {} on the rows are empty, and may be padding or examples\n"
          "give --footer-lines {} for padding, or {} for examples",
          quote(path_), filled.base()->line, filled - rows_.rbegin(),
          holds_strings_ ? "--footer-lines 0" : "write nan in the cells");
    }
  }

  size_t header_size() const {
    if (const std::optional<int> lines = format_.header_lines)
      return std::ranges::count_if(rows_, [&](const CsvRow& row) { return row.line <= *lines; });
    return holds_strings_ ? header_size_of_strings(rows_, expected_.name, path_)
                          : header_size_of_numbers(rows_, path_);
  }

  void drop_header() {
    const size_t size = header_size();
    if (size == 0) return;
    const CsvRow& last = rows_[size - 1];
    if (!format_.header_lines)
      note(fmt::format("the header of {} ends with line {}", quote(path_), last.line));
    if (!is_comment(last)) names_ = last;
    rows_.erase(rows_.begin(), rows_.begin() + static_cast<int64_t>(size));
  }

  void drop_row_labels() {
    while (filled_width(names_) > 1 && heads_row_labels(names_.cells[0])) {
      for (CsvRow& row : rows_) {
        if (is_blank_line(row)) continue;
        const std::string& label = row.cells[0];
        if (row.cells.size() == 1 || (label.find('.') != std::string::npos && parse_cell(label, '.'))) {
          fail(
              "{}, line {}: {} is in a column with no name, and may be a row's label or data\n"
              "name the column in line {}, or delete it",
              quote(path_), row.line, quote(label), names_.line);
        }
        row.cells.erase(row.cells.begin());
        ++row.first_column;
      }
      names_.cells.erase(names_.cells.begin());
      note(fmt::format("column {} of {} has no name, so it is taken for the rows' labels",
                       names_.first_column++, quote(path_)));
    }
  }

  // Gives every row the same width. Empty columns at the end go only if the header or the input has none
  // there.
  size_t settle_width() {
    const CsvRow& widest = *std::ranges::max_element(rows_, {}, filled_width);
    const size_t filled = std::max<size_t>(filled_width(widest), 1);
    const size_t padded = std::max(filled, widest.cells.size());
    const size_t width = filled_width(names_) > 0  ? std::clamp(filled_width(names_), filled, padded)
                         : input_has_width(filled) ? filled
                                                   : padded;
    for (CsvRow& row : rows_) {
      if (is_blank_line(row)) continue;
      if (row.cells.size() < width) {
        fail("{}: line {} has {} cell(s), but line {} has {}\ngive every row the same number of values, {}",
             quote(path_), row.line, row.cells.size(), widest.line, width,
             holds_strings_ ? "and put text that holds a separator in quotes"
                            : "with no thousands separators");
      }
      row.cells.resize(width);
    }
    return width;
  }

  void expect_header_of(size_t width) const {
    const size_t count = filled_width(names_);
    const bool is_title = is_blank_line(rows_.front()) || (count == 1 && input_has_width(width));
    const bool names_have_spaces = separator_ == ' ' && count > width;
    if (count == 0 || count == width || is_title || names_have_spaces) return;
    fail(
        "{}: the header in line {} has {} column(s), but line {} has {}\n"
        "give each value one cell and each column a name; if that line is only a title, give --header-lines "
        "{}",
        quote(path_), names_.line, count, rows_.front().line, width, names_.line);
  }

  // In a single column, a blank line is how a spreadsheet writes an empty cell.
  void drop_blank_lines(size_t width) {
    const auto blank = std::ranges::find_if(rows_, is_blank_line);
    if (width == 1 && blank != rows_.end()) {
      fail("{}: line {} is blank, and may be a missing value\nwrite {} there, or delete the line",
           quote(path_), blank->line, holds_strings_ ? "\"\"" : "nan");
    }
    std::erase_if(rows_, is_blank_line);
  }

  // A separator that in every row could also be part of a value: 1,500 or "Hello, world".
  void expect_whole_values(size_t width) const {
    static const RE2 kLeadingDigits(R"([-+]?[1-9]\d{0,2})"), kGroupOfDigits(R"(\d{3}(?:\.\d*)?)");
    if (separator_ != ',' && separator_ != ' ') return;
    if (!holds_strings_ && (filled_width(names_) == width || input_has_width(width))) return;
    for (size_t column = 1; column < width; ++column) {
      const auto may_be_cut = [&](const CsvRow& row) {
        if (holds_strings_) return row.cells[column].starts_with(' ');
        return RE2::FullMatch(row.cells[column - 1], kLeadingDigits) &&
               RE2::FullMatch(row.cells[column], kGroupOfDigits);
      };
      if (!std::ranges::all_of(rows_, may_be_cut)) continue;
      const CsvRow& row = rows_.front();
      fail("{}, line {}: {} may be one value or two\ngive --separator '{}' for two, or else {}", quote(path_),
           row.line, quote(row.cells[column - 1] + separator_ + row.cells[column]),
           holds_strings_ ? ", " : std::string(1, separator_),
           holds_strings_ ? "put the text in quotes" : "save the numbers without thousands separators");
    }
  }

  const std::string& path_;
  const ExpectedValue& expected_;
  const TableFormat& format_;
  std::vector<std::string>* notes_;
  bool holds_strings_;

  char separator_ = ',';
  CsvRow names_;  // The header's last line. It has no cells if there is none.
  std::vector<CsvRow> rows_;
};

}  // namespace

std::optional<char> TableFormat::separator_mark() const {
  if (separator.empty()) return {};
  if (separator == "tab" || separator == "\\t") return '\t';
  if (separator.size() == 1 || (separator.size() == 2 && separator[1] == ' ')) return separator[0];
  fail("--separator takes one character, or tab, but not {}", quote(separator));
}

std::optional<char> TableFormat::decimal_mark() const {
  if (decimal.empty()) return {};
  if (decimal != "." && decimal != ",") fail("--decimal takes . or , but not {}", quote(decimal));
  return decimal[0];
}

bool is_table_name(const std::string& path) {
  return has_extension(path, ".csv") || has_extension(path, ".tsv");
}

Tensor read_table(const std::string& path, const ExpectedValue& expected, const ValueOptions& options) {
  return fit_table(TableReader(path, expected, options).read(), expected.shape);
}

}  // namespace thaw::io
