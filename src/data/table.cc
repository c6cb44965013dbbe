// CSV and TSV files, with a row for each example.

#include <cmath>
#include <deque>

#include "base/error.h"
#include "data/table_layout.h"
#include "io/cells.h"
#include "io/file.h"
#include "io/input_stream.h"
#include "io/table_header.h"

namespace thaw::data {
namespace {

struct Table {
  std::string path;
  SharedRequest request;
  TableLayout layout;
};

class TableChunk : public Chunk {
 public:
  explicit TableChunk(std::shared_ptr<const Table> table)
      : table_(std::move(table)), layout_(table_->layout) {
    for (const std::vector<size_t>& columns : layout_.columns)
      used_.insert(used_.end(), columns.begin(), columns.end());
    used_.insert(used_.end(), layout_.kept.begin(), layout_.kept.end());
  }

  // Only the cells that are used are copied.
  void add(const io::CsvRow& row) {
    const size_t width =
        row.cells.size() < layout_.width ? row.cells.size() : std::max(io::filled_width(row), layout_.width);
    rows_.push_back({row.line, width, io::filled_width(row) == 0});
    for (const size_t column : used_) {
      if (column < row.cells.size()) text_ += row.cells[column];
      ends_.push_back(text_.size());
    }
  }

  int64_t size() const override { return std::ssize(rows_); }
  std::string origin(int64_t row) const override {
    return fmt::format("{}, line {}", quote(table_->path), rows_[row].line);
  }

  Examples decode() const override {
    Examples examples = decode_together(size(), *table_->request,
                                        [&](int64_t first, int64_t count) { return values(first, count); });
    examples.kept.assign(layout_.kept.size(), {});
    for (size_t i = 0; i < layout_.kept.size(); ++i) {
      for (int64_t row = 0; row < size(); ++row)
        examples.kept[i].push_back(
            Tensor::scalar(std::string(cell(row, used_.size() - layout_.kept.size() + i))));
    }
    return examples;
  }

 private:
  struct RowStart {
    int64_t line;
    size_t width;
    bool is_empty;
  };

  // `slot` is a position among the used columns.
  std::string_view cell(int64_t row, size_t slot) const {
    const size_t index = row * used_.size() + slot;
    return {text_.data() + ends_[index], ends_[index + 1] - ends_[index]};
  }

  std::vector<Tensor> values(int64_t first, int64_t count) const {
    for (const RowStart& row : std::span(rows_).subspan(first, count)) expect_width(row.width);
    std::vector<Tensor> values;
    size_t slot = 0;
    for (const Field& field : table_->request->fields) {
      const size_t width = layout_.columns[values.size()].size();
      values.push_back(width == 0 ? Tensor() : value_of(field, {first, count, slot, width}));
      slot += width;
    }
    return values;
  }

  void expect_width(size_t width) const {
    if (width == 0)
      fail("it is blank, and may be a missing value\nwrite nan or \"\" there, or delete the line");
    if (width != layout_.width) {
      fail(
          "it has {} cell(s), but the table has {} column(s)\nput text that holds a separator in quotes, and "
          "leave out any lines below the data with --footer-lines",
          width, layout_.width);
    }
  }

  // Some rows of one field's columns.
  struct Block {
    int64_t first_row, rows;
    size_t first_slot, width;
  };

  template <class T>
  Tensor parse_block(const Block& block, T (TableChunk::*parse)(int64_t, size_t) const) const {
    Tensor tensor(dtype_of<T>, block.width == 1 ? Shape{block.rows}
                                                : Shape{block.rows, static_cast<int64_t>(block.width)});
    T* next = tensor.data<T>();
    for (int64_t row = block.first_row; row < block.first_row + block.rows; ++row) {
      for (size_t slot = block.first_slot; slot < block.first_slot + block.width; ++slot)
        *next++ = (this->*parse)(row, slot);
    }
    return tensor;
  }

  // A feature may be missing, and one of open length may end early.
  size_t feature_width(const Field& field, int64_t row, const Block& block) const {
    size_t width = block.width;
    while (width > 0 && io::trimmed(cell(row, block.first_slot + width - 1)).empty()) --width;
    return width > 0 && field.shape ? block.width : width;
  }

  Tensor value_of(const Field& field, Block block) const {
    if (field.need == Field::Need::Feature) {
      const size_t width = feature_width(field, block.first_row, block);
      for (int64_t row = block.first_row + 1; row < block.first_row + block.rows; ++row) {
        if (feature_width(field, row, block) != width)
          fail("the rows differ in shape");  // So each is read alone.
      }
      if (width == 0) return {field.dtype, {block.rows, 0}};
      block.width = width;
    }
    return fitted(field.dtype == DType::String ? parse_block(block, &TableChunk::text)
                  : field.dtype == DType::U64  ? parse_block(block, &TableChunk::integer<uint64_t>)
                  : is_integer(field.dtype)    ? parse_block(block, &TableChunk::integer<int64_t>)
                                               : parse_block(block, &TableChunk::real),
                  field);
  }

  std::string text(int64_t row, size_t slot) const {
    if (!io::is_utf8(cell(row, slot)))
      fail("the text in {} is not UTF-8\nsave it as UTF-8", layout_.describe(used_[slot]));
    return std::string(cell(row, slot));
  }

  double real(int64_t row, size_t slot) const {
    const std::string_view written = cell(row, slot);
    if (layout_.decimal == '.') {
      if (const std::optional<double> value = io::parse_number<double>(written)) return *value;
    } else if (const std::optional<int32_t> whole = io::parse_number<int32_t>(written);
               whole && *whole != 0) {
      return *whole;
    }
    const io::CsvRow alone{rows_[row].line, {std::string(io::trimmed(written))}};
    const std::string& number = alone.cells[0];
    const char decimal =
        layout_.decimal ? *layout_.decimal
                        : io::find_decimal_mark({&alone, 1}, layout_.separator, table_->path).value_or('.');
    if (const std::optional<double> value = io::parse_cell(number, decimal)) return *value;
    if (rows_[row].is_empty)
      fail(
          "the row is empty, and may be padding or an example\ndelete it, give --footer-lines, or write nan");
    if (number.empty()) fail("{} is empty\nwrite a missing number as nan", layout_.describe(used_[slot]));
    fail("{} in {} is not a plain number\nwrite numbers as 1234{}5, and a missing one as nan", quote(number),
         layout_.describe(used_[slot]), decimal);
  }

  // A double would round long ones.
  template <class Integer>
  Integer integer(int64_t row, size_t slot) const {
    const std::string_view written = io::trimmed(cell(row, slot));
    if (const std::optional<Integer> exact = io::parse_number<Integer>(written)) return *exact;
    const double value = real(row, slot);
    if (value != std::trunc(value) || std::abs(value) >= 0x1p53 || (std::is_unsigned_v<Integer> && value < 0))
      fail("{} in {} is not an integer that the model can take", quote(written),
           layout_.describe(used_[slot]));
    return static_cast<Integer>(value);
  }

  std::shared_ptr<const Table> table_;
  const TableLayout& layout_;
  std::vector<size_t> used_;  // The columns of each field in turn, and then those to keep.
  std::vector<RowStart> rows_;
  std::string text_;
  std::vector<size_t> ends_ = {0};  // Of each cell in text_.
};

class TableReader : public Reader {
 public:
  TableReader(const std::string& path, const SharedRequest& request)
      : table_(std::make_shared<const Table>(Table{path, request, find_layout(path, *request)})),
        lines_(path),
        parser_(table_->layout.separator, table_->layout.trims),
        footer_(request->options.table.footer_lines.value_or(0)) {}

  std::unique_ptr<Chunk> read(int64_t count) override {
    auto chunk = std::make_unique<TableChunk>(table_);
    while (chunk->size() < count) {
      if (held_.size() > footer_) {
        chunk->add(held_.front());
        held_.pop_front();
      } else if (!parse_row()) {
        break;
      } else if (held_.empty() && footer_ == 0) {
        chunk->add(parser_.row());
      } else {
        held_.push_back(parser_.row());
      }
    }
    return chunk->size() > 0 ? std::move(chunk) : nullptr;
  }

  double share_read() const override { return lines_.stream().share_read(); }

 private:
  // Up to the next row of data that is not blank. In a single column, a blank line before it is how a
  // spreadsheet writes an empty cell, so it counts.
  bool parse_row() {
    for (int64_t blank = 0; parse_any_row();) {
      const io::CsvRow& row = parser_.row();
      if (row.line <= table_->layout.header_lines) continue;
      if (row.cells.empty()) {
        blank += table_->layout.width == 1;
        continue;
      }
      for (; blank > 0; --blank) held_.push_back({row.line - blank});
      return true;
    }
    return false;
  }

  bool parse_any_row() {
    for (size_t size = 0; size <= io::kLongestRecord;) {
      const std::string_view line = lines_.next();
      if (line.empty()) return parser_.finish(table_->path);
      if (parser_.feed(line)) {
        parser_.expect_one_row(table_->path);
        return true;
      }
      size += line.size();
    }
    fail("{}, line {}: a quotation mark is still open after {} MB", quote(table_->path), parser_.row().line,
         io::kLongestRecord >> 20);
  }

  std::shared_ptr<const Table> table_;
  io::LineReader lines_;
  io::CsvParser parser_;
  size_t footer_;
  std::deque<io::CsvRow> held_;  // Rows that wait for their turn, or may turn out to be the footer.
};

}  // namespace

std::unique_ptr<Reader> open_table(const std::string& path, const SharedRequest& request) {
  return std::make_unique<TableReader>(path, request);
}

}  // namespace thaw::data
