#pragma once

// Delimited text as rows of cells. What they mean is for table.h to say.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace thaw::io {

struct CsvRow {
  int64_t line = 1;
  std::vector<std::string> cells;  // A blank line has none.
  int64_t first_column = 1;        // Of those cells, in the file.
};

// The first of the candidates that the last line has outside quotes, or else a comma.
char find_separator(std::string_view text, std::string_view candidates);

// Takes a line at a time, so that it can count them.
class CsvParser {
 public:
  // With `trim`, a cell loses the spaces around it. Spaces as separators may come several at a time.
  CsvParser(char separator, bool trim);

  // Each says whether row() is now complete. The line comes with its end, and finish() after the last.
  bool feed(std::string_view line);
  bool finish(const std::string& path);

  CsvRow& row() { return row_; }

  // Throws if row() spans lines but is not quoted by the rules, since it has then swallowed other rows.
  void expect_one_row(const std::string& path) const;

 private:
  bool split_plain(std::string_view line);
  static void end_cell(void* cell, size_t size, void* self);
  static void end_row(int terminator, void* self);

  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  char separator_;
  bool trims_;
  int64_t lines_ = 0;
  bool is_within_row_ = false;
  std::string text_;  // Of the row, unless it is plain.
  CsvRow row_;
};

std::vector<CsvRow> split_csv(std::string_view text, char separator, bool trim, const std::string& path);

}  // namespace thaw::io
