#pragma once

// The cells of a table as numbers or strings.

#include <charconv>
#include <optional>
#include <span>
#include <string>

#include "io/csv.h"
#include "thaw/tensor.h"

namespace thaw::io {

// With a decimal point, and nothing around it.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Also nan, inf, true and false, in any case. `decimal` is a point or a comma.
std::optional<double> parse_cell(std::string cell, char decimal);

// A comma where some cell shows that it cannot be grouping thousands, and otherwise a point. Nothing if no
// number has a mark.
std::optional<char> find_decimal_mark(std::span<const CsvRow> rows, char separator, const std::string& path);

bool is_utf8(std::string_view text);

// [rows, columns], from rows of one width. Errors name the line and the column.
Tensor numbers_of(std::span<const CsvRow> rows, DType dtype, char decimal, const std::string& path);
Tensor strings_of(std::span<CsvRow> rows, const std::string& path);

}  // namespace thaw::io
