#include "io/cells.h"

#include <re2/re2.h>
#include <strings.h>
#include <unistr.h>

#include <cmath>

#include "base/error.h"
#include "io/values.h"

namespace thaw::io {
namespace {

Shape shape_of(std::span<const CsvRow> rows) { return {std::ssize(rows), std::ssize(rows.front().cells)}; }

// A double would round long integers.
template <class Integer>
std::optional<Tensor> parse_integers(std::span<const CsvRow> rows) {
  Tensor tensor(dtype_of<Integer>, shape_of(rows));
  Integer* element = tensor.data<Integer>();
  for (const CsvRow& row : rows) {
    for (const std::string& cell : row.cells) {
      const std::optional<Integer> value = parse_number<Integer>(cell);
      if (!value) return std::nullopt;
      *element++ = *value;
    }
  }
  return tensor;
}

Tensor parse_reals(std::span<const CsvRow> rows, DType dtype, char decimal, const std::string& path) {
  constexpr double kExactIntegers = 0x1p53;
  Tensor tensor(DType::F64, shape_of(rows));
  double* element = tensor.data<double>();
  for (const CsvRow& row : rows) {
    for (const std::string& cell : row.cells) {
      const auto refuse = [&](std::string_view fault, std::string_view advice) {
        fail("{}, line {}: {} {}\n{}{}", quote(path), row.line, cell.empty() ? "a cell" : quote(cell), fault,
             advice,
             &row == rows.data() && !cell.empty()
                 ? fmt::format("; if the line is a header, give --header-lines {}", row.line)
                 : "");
      };
      const std::optional<double> value = parse_cell(cell, decimal);
      if (!value) {
        refuse(fmt::format("in column {} is {}", row.first_column + (&cell - row.cells.data()),
                           cell.empty() ? "empty" : "not a plain number"),
               fmt::format("write numbers as 1234{}5, and a missing one as nan", decimal));
      }
      if (is_integer(dtype) && std::isfinite(*value) && std::abs(*value) >= kExactIntegers)
        refuse("is too long to be read beside fractions", "write every integer with digits alone");
      *element++ = *value;
    }
  }
  return tensor;
}

}  // namespace

std::optional<double> parse_cell(std::string cell, char decimal) {
  if (strcasecmp(cell.c_str(), "true") == 0) return 1;
  if (strcasecmp(cell.c_str(), "false") == 0) return 0;
  if (decimal != '.' && cell.find('.') != std::string::npos) return std::nullopt;
  std::ranges::replace(cell, decimal, '.');
  return parse_number<double>(cell);
}

std::optional<char> find_decimal_mark(std::span<const CsvRow> rows, char separator, const std::string& path) {
  static const RE2 kMayBeThousands(R"([-+]?[1-9]\d{0,2}[.,]\d{3})");
  bool has_decimal_comma = false;
  std::string doubt;
  for (const CsvRow& row : rows) {
    for (const std::string& cell : row.cells) {
      const size_t place = cell.find_first_of(".,");
      if (place == std::string::npos || !parse_cell(cell, cell[place])) continue;
      // Semicolons come from the countries where a point groups thousands.
      if (cell[place] == '.' && separator != ';') return '.';
      if (!RE2::FullMatch(cell, kMayBeThousands)) {
        if (cell[place] == '.') return '.';
        has_decimal_comma = true;
      } else if (doubt.empty()) {
        doubt = fmt::format(
            "{}, line {}: {} may be a fraction, or have a thousands separator\n"
            "give --decimal {} for a fraction, or else save the numbers without separators",
            quote(path), row.line, quote(cell), cell[place]);
      }
    }
  }
  if (!has_decimal_comma && !doubt.empty()) fail("{}", doubt);
  return has_decimal_comma ? std::optional(',') : std::nullopt;
}

Tensor numbers_of(std::span<const CsvRow> rows, DType dtype, char decimal, const std::string& path) {
  std::optional<Tensor> exact;
  if (is_integer(dtype))
    exact = dtype == DType::U64 ? parse_integers<uint64_t>(rows) : parse_integers<int64_t>(rows);
  return convert_losslessly(exact ? *exact : parse_reals(rows, dtype, decimal, path), dtype);
}

bool is_utf8(std::string_view text) {
  return !u8_check(reinterpret_cast<const uint8_t*>(text.data()), text.size());
}

Tensor strings_of(std::span<CsvRow> rows, const std::string& path) {
  Tensor tensor(DType::String, shape_of(rows));
  std::string* element = tensor.data<std::string>();
  for (CsvRow& row : rows) {
    for (std::string& cell : row.cells) {
      if (!is_utf8(cell)) fail("{}, line {}: the text is not UTF-8\nsave it as UTF-8", quote(path), row.line);
      *element++ = std::move(cell);
    }
  }
  return tensor;
}

}  // namespace thaw::io
