#include "io/csv.h"

#include <csv.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "io/input_stream.h"

namespace thaw::io {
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

CsvParser::CsvParser(char separator, bool trim)
    : parser_(new csv_parser,
              [](csv_parser* parser) {
                csv_free(parser);
                delete parser;
              }),
      separator_(separator),
      trims_(trim) {
  csv_init(parser_.get(), 0);
  csv_set_delim(parser_.get(), separator);
  if (!trim) csv_set_space_func(parser_.get(), [](unsigned char) { return 0; });
}

bool CsvParser::feed(std::string_view line) {
  ++lines_;
  if (!is_within_row_) {
    row_.line = lines_;
    row_.cells.clear();
    text_.clear();
    if (line.find_first_not_of(separator_ == '\t' ? " \r\n" : " \t\r\n") == std::string_view::npos)
      return true;
    if (!trims_ && separator_ != ' ' && line.find('"') == std::string_view::npos) return split_plain(line);
  }
  is_within_row_ = true;
  text_ += line;
  if (csv_parse(parser_.get(), line.data(), line.size(), end_cell, end_row, this) != line.size())
    throw std::bad_alloc();
  return !is_within_row_;
}

// Most lines have nothing to unquote, and libcsv would take a fifth of the time to score them.
bool CsvParser::split_plain(std::string_view line) {
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  for (size_t end = 0; end != std::string_view::npos; line.remove_prefix(end + 1)) {
    end = line.find(separator_);
    row_.cells.emplace_back(line.substr(0, end));
  }
  return true;
}

bool CsvParser::finish(const std::string& path) {
  if (!is_within_row_) return false;
  // Any sooner, this would refuse a stray quote in a cell.
  csv_set_opts(parser_.get(), CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(parser_.get(), end_cell, end_row, this) != 0)
    fail("{}, line {}: a quotation mark is never closed", quote(path), row_.line);
  is_within_row_ = false;
  expect_one_row(path);
  return true;
}

void CsvParser::expect_one_row(const std::string& path) const {
  if (row_.line == lines_) return;
  const CsvParser strict(separator_, trims_);
  csv_set_opts(strict.parser_.get(), CSV_STRICT);
  if (csv_parse(strict.parser_.get(), text_.data(), text_.size(), nullptr, nullptr, nullptr) == text_.size())
    return;
  fail(
      "{}, line {}: a stray quotation mark joins it to the lines up to {}\n"
      "put text that has quotation marks in quotes, and double those inside",
      quote(path), row_.line, lines_);
}

void CsvParser::end_cell(void* cell, size_t size, void* self) {
  static_cast<CsvParser*>(self)->row_.cells.emplace_back(static_cast<const char*>(cell), size);
}

void CsvParser::end_row(int /*terminator*/, void* self) {
  CsvParser& parser = *static_cast<CsvParser*>(self);
  parser.is_within_row_ = false;
  if (parser.separator_ == ' ' && parser.row_.cells.size() > 1) std::erase(parser.row_.cells, "");
}

std::vector<CsvRow> split_csv(std::string_view text, char separator, bool trim, const std::string& path) {
  CsvParser parser(separator, trim);
  std::vector<CsvRow> rows;
  while (!text.empty()) {
    const std::string_view line = first_line(text);
    text.remove_prefix(line.size());
    if (!parser.feed(line)) continue;
    parser.expect_one_row(path);
    rows.push_back(std::move(parser.row()));
  }
  if (parser.finish(path)) rows.push_back(std::move(parser.row()));
  return rows;
}

}  // namespace thaw::io
