// CSV and JSON Lines. Floats get the fewest digits that identify them.

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "io/cells.h"
#include "io/output_stream.h"
#include "tools/predict/writer.h"

namespace thaw::predict {
namespace {

// In one of the few types that are written: a complex number becomes its two parts.
Tensor as_written(const Tensor& cell) {
  const DType dtype = cell.dtype();
  if (dtype == DType::List) unsupported("a tensor list cannot be written\nfetch the tensor that stacks it");
  if (is_complex(dtype)) {
    Shape shape = cell.shape();
    shape.push_back(2);
    return {dtype == DType::C64 ? DType::F32 : DType::F64, shape, cell.storage()};
  }
  if (dtype == DType::F16 || dtype == DType::BF16) return convert(cell, DType::F32);
  return is_integer(dtype) && dtype != DType::U64 ? convert(cell, DType::I64) : cell;
}

template <class Number>
void append_number(std::string& line, Number value) {
  char digits[32];
  line.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
}

// `Format` says how to write text, and floats that are not finite.
template <class Format>
void append_element(std::string& line, const Tensor& cell, int64_t index) {
  const auto append_float = [&](auto value) {
    std::isfinite(value) ? append_number(line, value) : Format::append_special(line, value);
  };
  switch (cell.dtype()) {
    case DType::F32: return append_float(cell.data<float>()[index]);
    case DType::F64: return append_float(cell.data<double>()[index]);
    case DType::I64: return append_number(line, cell.data<int64_t>()[index]);
    case DType::U64: return append_number(line, cell.data<uint64_t>()[index]);
    case DType::Bool: line += cell.data<bool>()[index] ? "true" : "false"; return;
    default: {
      const std::string& text = cell.data<std::string>()[index];
      return io::is_utf8(text) ? Format::append_text(line, text) : Format::append_text(line, printable(text));
    }
  }
}

class TextWriter : public Writer {
 public:
  TextWriter(const std::string& path, std::vector<Heading> headings)
      : file_(path), headings_(std::move(headings)) {}

  Encoded encode(const Block& block) const override {
    const Cells cells(block, headings_);
    Encoded text(1);
    for (int64_t row = 0; row < block.rows; ++row) append_row(text[0], cells, row);
    return text;
  }

  void append(const Encoded& encoded) override { file_.write(encoded[0]); }
  void commit(int64_t /*rows*/) override { file_.commit(); }

 protected:
  virtual void append_row(std::string& text, const Cells& cells, int64_t row) const = 0;

  io::OutputStream file_;
  std::vector<Heading> headings_;
};

class CsvWriter : public TextWriter {
 public:
  CsvWriter(const std::string& path, std::vector<Heading> headings) : TextWriter(path, std::move(headings)) {
    std::set<std::string> names;
    std::string line;
    for (const Heading& heading : headings_) {
      const int64_t width =
          widths_.emplace_back(element_count(heading.shape) * (is_complex(heading.dtype) ? 2 : 1));
      for (int64_t i = 0; i < width; ++i) {
        const std::string name = width == 1 ? heading.name : fmt::format("{}_{}", heading.name, i);
        if (!names.insert(name).second) fail_as_named_twice(name);
        append_text(line, name);
        line += ',';
      }
    }
    if (line.empty()) fail("the outputs are empty, so a table would have no columns\nwrite a .jsonl file");
    line.back() = '\n';
    file_.write(line);
  }

  static void append_special(std::string& line, double value) {
    line += std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
  }

  static void append_text(std::string& line, std::string_view text) {
    // Semicolons and tabs separate cells in some countries' spreadsheets.
    const bool is_quoted = std::ranges::any_of(
        text, [](char c) { return c == ',' || c == '"' || c == '\n' || c == '\r' || c == ';' || c == '\t'; });
    if (is_quoted) line += '"';
    if (is_formula(text)) line += '\'';
    is_quoted ? line.append(replace_all(with_pieces_marked(text), "\"", "\"\"")) += '"' : line += text;
  }

 private:
  // To a spreadsheet, for which an apostrophe in front marks text.
  static bool is_formula(std::string_view text) {
    if (text.starts_with('\t') || text.starts_with('\r')) return true;
    text = io::trimmed(text);
    if (text.starts_with('=') || text.starts_with('@')) return true;
    if (!text.starts_with('+') && !text.starts_with('-')) return false;
    const auto is_number = [&](char decimal) {
      return std::isfinite(io::parse_cell(std::string(text), decimal).value_or(NAN));
    };
    return !is_number('.') && !is_number(',');
  }

  // A spreadsheet that expects semicolons ignores a quote after a comma. It then starts a cell after each
  // semicolon or line break in the text.
  static std::string with_pieces_marked(std::string_view text) {
    constexpr std::string_view kBreaks = ";\n\r";
    std::string marked;
    for (size_t end = 0; (end = text.find_first_of(kBreaks)) != std::string_view::npos;) {
      marked += text.substr(0, end + 1);
      text.remove_prefix(end + 1);
      const std::string_view piece = text.substr(0, text.find_first_of(kBreaks));
      if (is_formula(piece.substr(std::min(piece.find_first_not_of("\" \t"), piece.size())))) marked += '\'';
    }
    return marked.append(text);
  }

  void append_row(std::string& text, const Cells& cells, int64_t row) const override {
    const size_t start = text.size();
    for (size_t column = 0; column < headings_.size(); ++column) {
      if (!cells.at(row, column).defined()) {
        text.append(widths_[column], ',');
        continue;
      }
      const Tensor cell = as_written(cells.at(row, column));
      if (cell.size() != widths_[column]) fail_as_uneven(headings_[column], cells.at(row, column));
      for (int64_t i = 0; i < cell.size(); ++i) {
        append_element<CsvWriter>(text, cell, i);
        text += ',';
      }
    }
    text.pop_back();
    // Readers skip a blank line.
    if (io::trimmed(std::string_view(text).substr(start)).empty()) text.insert(start, 1, '"') += '"';
    text += '\n';
  }

  std::vector<int64_t> widths_;
};

class JsonLinesWriter : public TextWriter {
 public:
  JsonLinesWriter(const std::string& path, std::vector<Heading> headings)
      : TextWriter(path, std::move(headings)) {
    for (const Heading& heading : headings_) {
      std::string& key = keys_.emplace_back(keys_.empty() ? "" : ",");
      append_element<JsonLinesWriter>(key, Tensor::scalar(heading.name), 0);
      key += ':';
    }
  }

  static void append_special(std::string& line, double /*value*/) { line += "null"; }
  static void append_text(std::string& line, std::string_view text) { line += nlohmann::json(text).dump(); }

 private:
  // `next` is the first element that is not yet written.
  static void append_lists(std::string& text, const Tensor& cell, int axis, int64_t& next) {
    if (axis == cell.rank()) return append_element<JsonLinesWriter>(text, cell, next++);
    text += '[';
    for (int64_t i = 0; i < cell.dim(axis); ++i) {
      if (i > 0) text += ',';
      append_lists(text, cell, axis + 1, next);
    }
    text += ']';
  }

  void append_row(std::string& text, const Cells& cells, int64_t row) const override {
    text += '{';
    for (size_t column = 0; column < headings_.size(); ++column) {
      text += keys_[column];
      int64_t next = 0;
      if (const Tensor& cell = cells.at(row, column); cell.defined()) {
        append_lists(text, as_written(cell), 0, next);
      } else {
        text += "null";
      }
    }
    text += "}\n";
  }

  std::vector<std::string> keys_;
};

}  // namespace

std::unique_ptr<Writer> make_csv_writer(const std::string& path, std::vector<Heading> headings) {
  return std::make_unique<CsvWriter>(path, std::move(headings));
}

std::unique_ptr<Writer> make_json_lines_writer(const std::string& path, std::vector<Heading> headings) {
  return std::make_unique<JsonLinesWriter>(path, std::move(headings));
}

}  // namespace thaw::predict
