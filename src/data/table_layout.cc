#include "data/table_layout.h"

#include "base/error.h"
#include "base/text.h"
#include "io/cells.h"
#include "io/file.h"
#include "io/input_stream.h"
#include "io/table_header.h"

namespace thaw::data {
namespace {

// Titles and remarks above the header may take so many lines.
constexpr size_t kDeepestHeader = 50;

std::string start_of_table(const std::string& path, const io::TableFormat& format) {
  constexpr size_t kEnoughBytes = 128 << 10;
  const int64_t enough_lines = int64_t{format.header_lines.value_or(0)} + format.footer_lines.value_or(0) + 3;
  io::LineReader lines(path);
  std::vector<size_t> ends = {0};
  std::string text;
  while (text.size() < kEnoughBytes || lines.line_number() < enough_lines) {
    const std::string_view line = lines.next();
    if (line.empty()) break;
    text += line;
    if (!io::trimmed(line).empty()) ends.push_back(text.size());
  }
  text.resize(ends[ends.size() - 1 - std::min<size_t>(format.footer_lines.value_or(0), ends.size() - 1)]);
  return text;
}

// The text may end inside a row, which is then left out.
std::vector<io::CsvRow> whole_rows(std::string_view text, char separator, bool trim, size_t most = SIZE_MAX) {
  io::CsvParser parser(separator, trim);
  std::vector<io::CsvRow> rows;
  while (!text.empty() && rows.size() < most) {
    const std::string_view line = io::first_line(text);
    text.remove_prefix(line.size());
    if (parser.feed(line.ends_with('\n') || line.ends_with('\r') ? line : std::string(line) + '\n'))
      rows.push_back(parser.row());
  }
  return rows;
}

bool takes_width(const Field& field, int64_t width) {
  // A row is never taken for a whole batch of open size.
  if (field.shape == Shape{kUnknown}) return width == 1;
  return fitted_shape({width}, field).has_value();
}

bool has_recorded_column(const Names& names, const Field& field) {
  return std::ranges::any_of(field.columns, [&](const std::string& name) { return names.has(name); });
}

// NAME, or else NAME_0, NAME_1 and so on.
std::vector<size_t> named_columns(const Names& names, const Field& field) {
  if (const std::optional<size_t> column = names.find(field.name); column && takes_width(field, 1))
    return {*column};
  std::vector<size_t> columns;
  for (const std::string_view stem : {std::string_view(field.name), bare_name(field.name)}) {
    if (!columns.empty()) break;
    while (const std::optional<size_t> column = names.find(fmt::format("{}_{}", stem, columns.size())))
      columns.push_back(*column);
  }
  return columns;
}

class LayoutFinder {
 public:
  LayoutFinder(const std::string& path, const Request& request)
      : path_(path),
        request_(request),
        format_(request.options.table),
        text_(start_of_table(path, format_)) {}

  TableLayout find() {
    if (io::trimmed(text_).empty()) fail("{} is empty", quote(path_));
    const Field* sole = sole_field(request_.fields);
    if (!find_header_by_names()) find_header_by_contents(sole);
    std::erase_if(
        rows_, [&](const io::CsvRow& row) { return row.line <= layout_.header_lines || row.cells.empty(); });
    layout_.width =
        !layout_.names.empty() || rows_.empty() ? layout_.names.size() : io::filled_width(rows_[0]);

    for (const std::string& name : request_.options.keep) {
      const std::optional<size_t> column = layout_.names.find(name);
      if (!column) layout_.names.fail_as_missing(quote(path_), "column", name);
      layout_.kept.push_back(*column);
    }
    for (const Field& field : request_.fields) layout_.columns.push_back(columns_for(field, &field == sole));
    if (std::ranges::all_of(layout_.columns, &std::vector<size_t>::empty))
      layout_.names.fail_as_missing(quote(path_), "column", request_.fields.at(0).name);
    note_absent_features();
    layout_.decimal = format_.decimal.empty() ? shown_decimal_mark() : format_.decimal_mark();
    return layout_;
  }

  bool has_own_columns(const Field& field) {
    if (!find_header_by_names()) return false;
    if (has_recorded_column(layout_.names, field)) return true;
    const size_t count = named_columns(layout_.names, field).size();
    return count > 0 && count < layout_.names.size() && takes_width(field, count) &&
           !takes_width(field, layout_.names.size());
  }

 private:
  std::optional<char> stated_separator() const {
    if (io::has_extension(path_, ".tsv") || io::has_extension(path_, ".tsv.gz"))
      return format_.separator_mark().value_or('\t');
    return format_.separator_mark();
  }

  static Names names_in(const io::CsvRow& row) {
    std::vector<std::string> names;
    for (size_t i = 0; i < io::filled_width(row); ++i) names.emplace_back(io::trimmed(row.cells[i]));
    if (io::is_comment(row)) names[0] = io::trimmed(names[0].substr(1));
    return Names(std::move(names));
  }

  // How many of the columns that are wanted the row names.
  int64_t count_names(const io::CsvRow& row) const {
    const Names names = names_in(row);
    const auto is_named = [&](const Field& field) {
      return has_recorded_column(names, field) || names.has(field.name) || names.has(field.name + "_0") ||
             names.has(std::string(bare_name(field.name)) + "_0");
    };
    return std::ranges::count_if(request_.fields, is_named) +
           std::ranges::count_if(request_.options.keep,
                                 [&](const std::string& name) { return names.has(name); });
  }

  // The header is the first row that has the most of those names, under any separator. Only titles, which are
  // narrower, may lie above one that is not stated: any other row could be an example.
  bool find_header_by_names() {
    const std::optional<char> stated = stated_separator();
    int64_t best = 0;
    io::CsvRow header;
    for (const char separator : stated ? std::string(1, *stated) : ",;\t|") {
      size_t widest_title = 0;
      for (const io::CsvRow& row :
           whole_rows(text_, separator, false, format_.header_lines.value_or(kDeepestHeader))) {
        if (format_.header_lines && row.line > *format_.header_lines) break;
        const int64_t count = count_names(row);
        if (count > best && (format_.header_lines || io::filled_width(row) > widest_title)) {
          best = count;
          header = row;
          layout_.separator = separator;
        }
        const bool is_remark =
            io::is_comment(row) || (!row.cells.empty() && row.cells[0].starts_with("sep="));
        if (!is_remark) widest_title = std::max(widest_title, io::filled_width(row));
      }
    }
    if (best == 0) return false;
    layout_.trims =
        format_.separator.ends_with(' ') || (header.cells.size() > 1 && header.cells[1].starts_with(' '));
    rows_ = whole_rows(text_, layout_.separator, layout_.trims);
    set_header(*std::ranges::find(rows_, header.line, &io::CsvRow::line));
    return true;
  }

  void find_header_by_contents(const Field* sole) {
    const bool holds_text = !sole || sole->dtype == DType::String;
    layout_.separator = stated_separator().value_or(io::find_separator(text_, !sole        ? ",;\t"
                                                                              : holds_text ? "\t,"
                                                                                           : ";\t, "));
    layout_.trims = !holds_text || format_.separator.ends_with(' ');
    rows_ = whole_rows(text_, layout_.separator, layout_.trims);
    const auto filled = std::ranges::find_if(rows_, io::filled_width);
    if (filled == rows_.end())
      fail("{} has no whole row near its start\nsee that each quotation mark is closed", quote(path_));
    size_t size = filled - rows_.begin() + 1;
    if (const std::optional<int> lines = format_.header_lines) {
      size = std::ranges::count_if(rows_, [&](const io::CsvRow& row) { return row.line <= *lines; });
    } else if (sole && holds_text && io::filled_width(*filled) == 1) {
      size = io::header_size_of_strings(rows_, sole->name, path_);
    } else if (!holds_text) {
      size = io::header_size_of_numbers(rows_, path_);
    }
    if (size == 0) return;
    set_header(rows_[size - 1]);
    // A title or a remark names no columns.
    const auto data = std::find_if(rows_.begin() + static_cast<int64_t>(size), rows_.end(), io::filled_width);
    if (sole && data != rows_.end() && layout_.names.size() != io::filled_width(*data) &&
        (layout_.names.size() == 1 || io::is_comment(rows_[size - 1]) || layout_.separator == ' '))
      layout_.names = {};
  }

  void set_header(const io::CsvRow& row) {
    layout_.names = names_in(row);
    layout_.header_lines = format_.header_lines.value_or(row.line);
  }

  std::vector<size_t> recorded_columns(const Field& field) const {
    std::vector<size_t> columns;
    for (const std::string& name : field.columns) {
      const std::optional<size_t> column = layout_.names.find(name);
      if (!column) layout_.names.fail_as_missing(quote(path_), "column", name);
      columns.push_back(*column);
    }
    request_.options.note_columns(field.columns);
    return columns;
  }

  std::vector<size_t> columns_for(const Field& field, bool is_sole) const {
    if (has_recorded_column(layout_.names, field)) return recorded_columns(field);
    std::vector<size_t> columns = named_columns(layout_.names, field);
    if (!columns.empty() && takes_width(field, std::ssize(columns))) return columns;
    if (!is_sole) {
      if (columns.empty() && !layout_.names.find(field.name)) {
        if (field.need != Field::Need::Required) return {};
        layout_.names.fail_as_missing(quote(path_), "column", field.name);
      }
      fail(
          "{} has {} column(s) for {}, but the model takes {}\nname one for each value: NAME_0, NAME_1 and "
          "so on",
          quote(path_), std::max<size_t>(columns.size(), 1), quote(field.name), to_string(*field.shape));
    }
    columns = unclaimed_columns();
    if (columns.empty() || !takes_width(field, std::ssize(columns))) {
      fail(
          "{} has no column named {}, and its {} other column(s) do not fit the shape {}\n"
          "name the input's columns NAME or NAME_0, NAME_1 and so on, or set the others aside with --keep",
          quote(path_), quote(field.name), columns.size(), to_string(field.shape.value_or(Shape())));
    }
    if (!layout_.names.empty()) {
      request_.options.note(fmt::format("{} is fed the {} column(s) of {} in their order, from {}",
                                        quote(field.name), columns.size(), quote(path_),
                                        quote(layout_.names[columns[0]])));
      std::vector<std::string> headings;
      for (const size_t column : columns) headings.push_back(layout_.names[column]);
      request_.options.note_columns(headings);
    }
    return columns;
  }

  // A misspelt heading would otherwise change every answer unseen.
  void note_absent_features() const {
    std::vector<std::string> absent;
    for (size_t i = 0; i < request_.fields.size(); ++i) {
      if (request_.fields[i].need == Field::Need::Feature && layout_.columns[i].empty())
        absent.push_back(quote(request_.fields[i].name));
    }
    if (!absent.empty())
      request_.options.note(fmt::format("{} has no column for the feature(s) {}, so every example lacks them",
                                        quote(path_), join(absent, ", ")));
  }

  std::vector<size_t> unclaimed_columns() const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < layout_.width; ++column) {
      const bool holds_labels =
          columns.empty() && !layout_.names.empty() && io::heads_row_labels(layout_.names[column]);
      if (!holds_labels && std::ranges::count(layout_.kept, column) == 0) columns.push_back(column);
    }
    return columns;
  }

  std::optional<char> shown_decimal_mark() const {
    std::vector<io::CsvRow> numbers;
    for (const io::CsvRow& row : rows_) {
      if (row.cells.size() < layout_.width || io::filled_width(row) > layout_.width) continue;
      numbers.push_back({row.line});
      for (size_t i = 0; i < request_.fields.size(); ++i) {
        if (request_.fields[i].dtype == DType::String) continue;
        for (const size_t column : layout_.columns[i])
          numbers.back().cells.emplace_back(io::trimmed(row.cells[column]));
      }
    }
    return io::find_decimal_mark(numbers, layout_.separator, path_);
  }

  const std::string& path_;
  const Request& request_;
  const io::TableFormat& format_;
  std::string text_;
  std::vector<io::CsvRow> rows_;
  TableLayout layout_;
};

}  // namespace

std::string TableLayout::describe(size_t column) const {
  return column < names.size() ? "column " + quote(names[column]) : fmt::format("column {}", column + 1);
}

TableLayout find_layout(const std::string& path, const Request& request) {
  return LayoutFinder(path, request).find();
}

bool has_own_columns(const std::string& path, const Field& field, const io::TableFormat& format) {
  const Request request{{field}, {.table = format}};
  return io::stamp_of(path) && LayoutFinder(path, request).has_own_columns(field);
}

}  // namespace thaw::data
