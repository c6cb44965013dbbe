#include "host_ops/text_values.h"

#include <charconv>
#include <clocale>
#include <cstdio>
#include <cstdlib>

#include "host_ops/strings.h"

namespace thaw::host_ops {
namespace {

// The program that Thaw is part of may have chosen a decimal comma.
class PlainLocale {
 public:
  PlainLocale() {
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    previous_ = uselocale(plain);
  }
  ~PlainLocale() { uselocale(previous_); }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;

 private:
  locale_t previous_;
};

template <class T>
std::string printed(const std::string& conversion, T value) {
  char usual[32];
  const size_t size = std::max(0, std::snprintf(usual, sizeof usual, conversion.c_str(), value));
  if (size < sizeof usual) return {usual, size};
  std::string text(size, '\0');
  std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
  return text;
}

template <class T>
Tensor print_each(const Tensor& values, const std::string& conversion) {
  const Tensor numbers = convert(values, dtype_of<T>);
  Tensor text(DType::String, values.shape());
  for_each_range(text.size(), 3 * kCyclesPerString, [&](int64_t first, int64_t end) {
    const PlainLocale locale;
    for (int64_t i = first; i < end; ++i)
      text.data<std::string>()[i] = printed(conversion, numbers.data<T>()[i]);
  });
  return text;
}

Tensor print_complex(const Tensor& values, const std::string& conversion) {
  const Tensor numbers = convert(values, DType::C128);
  const auto* part = reinterpret_cast<const double*>(numbers.bytes());
  Tensor text(DType::String, values.shape());
  for (std::string& item : text.values<std::string>()) {
    item = fmt::format("({},{})", printed(conversion, part[0]), printed(conversion, part[1]));
    part += 2;
  }
  return text;
}

// As a C literal that leaves UTF-8 alone.
std::string c_literal(std::string_view text) {
  constexpr std::string_view kSpecial = "\n\r\t\"'\\";
  constexpr std::string_view kLetters = "nrt\"'\\";
  std::string literal = "\"";
  for (const char c : text) {
    if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      literal += {'\\', kLetters[special]};
    } else if (static_cast<uint8_t>(c) < 0x20 || c == 0x7F) {
      literal += fmt::format("\\{:03o}", static_cast<int>(c));
    } else {
      literal += c;
    }
  }
  return literal + '"';
}

// Floats get few digits if those read back exactly, and otherwise all that they need.
std::string element_text(const Tensor& values, int64_t position) {
  Tensor element(values.dtype(), {});
  copy_elements(values, position, 1, element, 0);
  if (values.dtype() == DType::String) return c_literal(element.item<std::string>());
  if (is_complex(values.dtype())) return "?";
  if (values.dtype() == DType::U64) return std::to_string(element.item<uint64_t>());
  if (!is_float(values.dtype())) return std::to_string(to_integers(element)[0]);
  const double number = to_doubles(element)[0];
  const bool wide = values.dtype() == DType::F64;
  const std::string brief = printed(wide ? "%.15g" : "%.6g", number);
  const double read = wide ? std::strtod(brief.c_str(), nullptr) : std::strtof(brief.c_str(), nullptr);
  return read == number ? brief : printed(wide ? "%.17g" : "%.9g", number);
}

// `row` numbers the slices along the axes before `axis`.
void append_summary(const Tensor& values, int axis, int64_t row, int64_t edge, std::string& text) {
  if (axis == values.rank()) {
    text += claimed(element_text(values, row));
    return;
  }
  const int64_t size = values.dim(axis);
  const int inner_axes = values.rank() - axis - 1;
  const std::string gap = inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += gap;
    if (i == edge && size - edge > edge) {
      text += "...";
      i = size - edge - 1;
    } else {
      append_summary(values, axis + 1, row * size + i, edge, text);
    }
  }
  text += ']';
}

template <class T>
bool parse_integer(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

// Not from_chars, which reads no hexadecimal and gives no infinity for a number that is too large.
template <class T>
bool parse_real(std::string_view text, T (*read)(const char*, char**), T& value) {
  const PlainLocale locale;
  const std::string terminated(text);
  char* end = nullptr;
  value = read(terminated.c_str(), &end);
  return !text.empty() && end == terminated.c_str() + terminated.size();
}

bool parse_number(std::string_view text, Tensor& values, int64_t position) {
  switch (values.dtype()) {
    case DType::I32: return parse_integer(text, values.data<int32_t>()[position]);
    case DType::I64: return parse_integer(text, values.data<int64_t>()[position]);
    case DType::U32: return parse_integer(text, values.data<uint32_t>()[position]);
    case DType::U64: return parse_integer(text, values.data<uint64_t>()[position]);
    case DType::F32: return parse_real(text, std::strtof, values.data<float>()[position]);
    case DType::F64: return parse_real(text, std::strtod, values.data<double>()[position]);
    default: fail("text cannot be read as {}", name_of(values.dtype()));
  }
}

// Consumes a field that starts with a quote, up to its delimiter.
std::string take_quoted_field(std::string_view& rest, char delimiter) {
  std::string field;
  do {
    const size_t end = rest.find('"', 1);
    if (end == std::string_view::npos) fail("a quoted field has no closing quote");
    field += rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
    if (rest.starts_with('"')) field += '"';
  } while (rest.starts_with('"'));
  if (!rest.empty() && rest[0] != delimiter) fail("a quote inside a quoted field must be doubled");
  return field;
}

std::string take_field(std::string_view& rest, const CsvOptions& options) {
  if (options.quotes && rest.starts_with('"')) return take_quoted_field(rest, options.delimiter);
  const std::string_view field = rest.substr(0, rest.find(options.delimiter));
  if (field.find_first_of(options.quotes ? "\"\r\n" : "\r\n") != std::string_view::npos) {
    fail("the field {} holds a quote or a line break, but is not quoted", quote(field));
  }
  rest.remove_prefix(field.size());
  return std::string(field);
}

Strings selected_fields(std::string_view rest, const CsvOptions& options) {
  Strings fields;
  const Integers& wanted = options.columns;
  bool more = !rest.empty();
  for (int64_t column = 0; more && (wanted.empty() || fields.size() < wanted.size()); ++column) {
    rest.remove_prefix(std::min(rest.find_first_not_of("\r\n"), rest.size()));
    std::string field = take_field(rest, options);
    if (wanted.empty() || wanted[fields.size()] == column) fields.push_back(std::move(field));
    more = !rest.empty();
    if (more) rest.remove_prefix(1);
  }
  return fields;
}

}  // namespace

Tensor to_text(const Tensor& values, const NumberFormat& format) {
  if (format.flag.size() > 1 || format.flag.find_first_not_of(" +-0#") != std::string::npos) {
    fail("numbers cannot be filled with {}", quote(format.flag));
  }
  claim_memory(static_cast<double>(std::max(format.width, format.precision)) * values.size());
  const PlainLocale locale;
  std::string conversion = "%" + format.flag;
  if (format.width > 0) conversion += std::to_string(format.width);
  const DType dtype = values.dtype();
  if (is_float(dtype) || is_complex(dtype)) {
    if (format.precision >= 0) conversion += fmt::format(".{}", format.precision);
    conversion += format.notation;
    return is_float(dtype) ? print_each<double>(values, conversion) : print_complex(values, conversion);
  }
  if (format.precision >= 0 || format.notation != 'f')
    fail("{} has no precision or exponent", name_of(dtype));
  if (is_signed_integer(dtype)) return print_each<int64_t>(values, conversion + "ld");
  if (is_unsigned_integer(dtype)) return print_each<uint64_t>(values, conversion + "lu");
  if (dtype == DType::Bool) {
    Tensor text(DType::String, values.shape());
    std::string* item = text.data<std::string>();
    for (const bool value : values.values<bool>()) *item++ = value ? "true" : "false";
    return text;
  }
  return map_strings<std::string>(values, [&](const std::string& item) {
    const std::string spaces(std::max(format.width, std::ssize(item)) - item.size(), ' ');
    return format.flag == "-" ? item + spaces : spaces + item;
  });
}

std::string summarize(const Tensor& values, int64_t edge) {
  const PlainLocale locale;
  std::string text;
  append_summary(values, 0, 0, edge < 0 ? values.size() : std::min(edge, values.size()), text);
  return text;
}

void parse_element(std::string_view text, Tensor& values, int64_t position) {
  if (values.dtype() == DType::String) {
    values.data<std::string>()[position] = text;
  } else if (!parse_number(strip(text), values, position)) {
    fail("{} is not a number of type {}", quote(text), name_of(values.dtype()));
  }
}

Tensor parse_numbers(const Tensor& text, DType dtype) {
  Tensor numbers(dtype, text.shape());
  for_each_range(text.size(), 3 * kCyclesPerString, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) parse_element(text.data<std::string>()[i], numbers, i);
  });
  return numbers;
}

Tensors parse_csv(const Tensor& records, std::span<const Tensor> defaults, const CsvOptions& options) {
  Tensors columns;
  for (const Tensor& fallback : defaults) {
    if (fallback.size() > 1) fail("a column has {} default values", fallback.size());
    columns.emplace_back(fallback.dtype(), records.shape());
  }
  for (int64_t row = 0; row < records.size(); ++row) {
    const Strings fields = selected_fields(records.data<std::string>()[row], options);
    if (fields.size() != columns.size()) {
      fail("record {} has {} field(s), but should have {}", row, fields.size(), columns.size());
    }
    for (size_t c = 0; c < columns.size(); ++c) {
      if (!fields[c].empty() && fields[c] != options.missing) {
        parse_element(fields[c], columns[c], row);
      } else if (defaults[c].size() == 0) {
        fail("field {} of record {} is missing, and has no default", c, row);
      } else {
        copy_elements(defaults[c], 0, 1, columns[c], row);
      }
    }
  }
  return columns;
}

}  // namespace thaw::host_ops
