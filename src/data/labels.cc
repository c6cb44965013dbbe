#include "data/labels.h"

#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "data/names.h"
#include "io/cells.h"
#include "io/file.h"
#include "io/input_stream.h"
#include "io/table.h"
#include "io/table_header.h"

namespace thaw::data {
namespace {

// In order of preference.
constexpr std::string_view kLabelHeadings[] = {"display_name", "class_name", "label_name", "name",
                                               "label",        "labels",     "class",      "category"};

class ClassMap {
 public:
  // The first row is the heading.
  ClassMap(std::vector<io::CsvRow> rows, const std::string& path)
      : heading_(rows[0].cells), rows_(rows.begin() + 1, rows.end()), path_(path) {
    for (size_t column = 0; column < heading_.size(); ++column) {
      const bool is_numbered = std::ranges::all_of(rows_, [&](const io::CsvRow& row) {
        return column < row.cells.size() && io::parse_number<int64_t>(row.cells[column]);
      });
      (is_numbered ? number_columns_ : text_columns_).push_back(column);
    }
    for (const std::string_view heading : kLabelHeadings) {
      const std::optional<size_t> column = heading_.find(heading);
      if (!named_column_ && column && std::ranges::count(text_columns_, *column) > 0) named_column_ = column;
    }
  }

  // Labels may hold commas too, so it takes a sign to be sure.
  bool is_evident() const {
    if (heading_.size() == 1) return named_column_ && io::is_table_name(path_);
    return !text_columns_.empty() &&
           (named_column_ ||
            (!number_columns_.empty() && !io::parse_number<int64_t>(heading_[number_columns_[0]])));
  }

  // Enough to take the lines above the heading for titles.
  bool is_certain() const { return named_column_ && !number_columns_.empty(); }

  std::vector<std::string> labels() const {
    const size_t column = named_column_.value_or(text_columns_.back());
    const std::vector<int64_t> classes = class_of_each_row();
    std::vector<std::string> labels(rows_.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      const io::CsvRow& row = rows_[i];
      if (row.cells.size() <= column || row.cells[column].empty() ||
          io::filled_width(row) > heading_.size()) {
        fail("{}: the row {} has no single label under {}\nput a label that holds a separator in quotes",
             quote(path_), quote(join(row.cells, ",")), quote(heading_[column]));
      }
      labels[classes[i]] = row.cells[column];
    }
    return labels;
  }

 private:
  // By the first column that numbers them all from 0 or 1, in any order. With no numbers, by their order.
  std::vector<int64_t> class_of_each_row() const {
    std::vector<int64_t> in_order(rows_.size());
    std::iota(in_order.begin(), in_order.end(), 0);
    for (const size_t column : number_columns_) {
      std::vector<int64_t> numbers;
      for (const io::CsvRow& row : rows_) numbers.push_back(*io::parse_number<int64_t>(row.cells[column]));
      if (std::ranges::min(numbers) == 1) std::ranges::for_each(numbers, [](int64_t& number) { --number; });
      std::vector<int64_t> sorted = numbers;
      std::ranges::sort(sorted);
      if (sorted == in_order) return numbers;
    }
    if (number_columns_.empty()) return in_order;
    fail("{}: the numbers under {} have gaps or repeat\nnumber the {} classes from 0, or delete that column",
         quote(path_), quote(heading_[number_columns_[0]]), rows_.size());
  }

  Names heading_;
  std::vector<io::CsvRow> rows_;
  const std::string& path_;
  std::vector<size_t> number_columns_, text_columns_;
  std::optional<size_t> named_column_;
};

std::vector<io::CsvRow> rows_from(const std::vector<std::string>& lines, size_t first) {
  io::CsvParser parser(io::find_separator(lines[first], "\t;,"), true);
  std::vector<io::CsvRow> rows;
  for (const std::string& line : std::span(lines).subspan(first)) {
    if (parser.feed(line + '\n') && io::filled_width(parser.row()) > 0) rows.push_back(parser.row());
  }
  return rows;
}

}  // namespace

std::vector<std::string> labels_in(std::string_view text) {
  std::vector<std::string> labels;
  for (text = io::without_byte_order_mark(text); !text.empty();) {
    const std::string_view line = io::first_line(text);
    if (!io::trimmed(line).empty()) labels.emplace_back(io::trimmed(line));
    text.remove_prefix(line.size());
  }
  return labels;
}

std::vector<std::string> read_labels(const std::string& path) {
  const std::string text = io::read_text_file(path);
  std::vector<std::string> lines = labels_in(text);
  if (lines.empty()) fail("{} holds no labels\nwrite one on each line", quote(path));

  constexpr size_t kMostTitles = 10;
  for (size_t titles = 0; titles <= kMostTitles && titles + 1 < lines.size(); ++titles) {
    const std::vector<io::CsvRow> rows = rows_from(lines, titles);
    if (rows.size() < 2) continue;
    const ClassMap map(rows, path);
    if (titles == 0 ? map.is_evident() : map.is_certain()) return map.labels();
  }
  return lines;
}

}  // namespace thaw::data
