#include "host_ops/encodings.h"

#include <iconv.h>
#include <unicase.h>
#include <unistr.h>

#include <cctype>
#include <cerrno>
#include <cstdlib>

#include "host_ops/utf8.h"

namespace thaw::host_ops {
namespace {

constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

bool is_character(int64_t code) { return code >= 0 && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF); }

// UTF-16 or UTF-32. Unless its name gives the byte order, that is big-endian or as a leading mark says.
struct WideEncoding {
  size_t size;  // Of a code unit.
  bool is_little_endian = false;
  bool may_have_mark = false;

  static std::optional<WideEncoding> named(std::string_view name) {
    if (name == "unicode") return WideEncoding{2, false, true};
    if (name.starts_with("iso10646")) name.remove_prefix(8);
    const bool is_little = name.ends_with("le"), has_order = is_little || name.ends_with("be");
    if (has_order) name.remove_suffix(2);
    if (name == "utf16" || name == "ucs2") return WideEncoding{2, is_little, !has_order};
    if (name == "utf32" || name == "ucs4") return WideEncoding{4, is_little, !has_order};
    return {};
  }

  int64_t first_unit(std::string_view bytes) const {
    int64_t unit = 0;
    for (size_t i = 0; i < size; ++i)
      unit = unit << 8 | static_cast<uint8_t>(bytes[is_little_endian ? size - 1 - i : i]);
    return unit;
  }

  void take_mark(std::string_view& rest) {
    may_have_mark = false;
    for (const bool is_little : {true, false}) {
      is_little_endian = is_little;
      if (rest.size() >= size && first_unit(rest) == 0xFEFF) return rest.remove_prefix(size);
    }
  }

  std::optional<int32_t> take(std::string_view& rest) {
    if (may_have_mark) take_mark(rest);
    if (rest.empty()) return {};
    const bool starts_pair = size == 2 && rest.size() >= 2 && first_unit(rest) >> 10 == 0xD800 >> 10;
    if (rest.size() < (starts_pair ? 4 : size)) {
      rest.remove_prefix(rest.size());
      return kNoCharacter;
    }
    int64_t code = first_unit(rest);
    rest.remove_prefix(size);
    if (starts_pair && first_unit(rest) >> 10 == 0xDC00 >> 10) {
      code = 0x10000 + ((code & 0x3FF) << 10 | (first_unit(rest) & 0x3FF));
      rest.remove_prefix(size);
    }
    return is_character(code) ? static_cast<int32_t>(code) : kNoCharacter;
  }
};

// TensorFlow ignores the case and the punctuation of an encoding's name.
std::string plain_name(std::string_view encoding) {
  std::string name;
  for (const unsigned char c : encoding) {
    if (std::isalnum(c)) name += static_cast<char>(std::tolower(c));
  }
  return name;
}

// Reads characters in any encoding.
class Decoder {
 public:
  explicit Decoder(const std::string& encoding) {
    const std::string name = plain_name(encoding);
    wide_ = WideEncoding::named(name);
    if (wide_ || name == "utf8") return;
    // To TensorFlow, Shift JIS is Windows' variant, which has a backslash and not a yen sign.
    const bool is_shift_jis = name == "shiftjis" || name == "sjis";
    for (const char* spelling : {is_shift_jis ? "CP932" : encoding.c_str(), name.c_str()}) {
      iconv_t converter = iconv_open("WCHAR_T", spelling);
      if (reinterpret_cast<intptr_t>(converter) == -1) continue;
      converter_.reset(converter);
      break;
    }
    if (name.empty() || !converter_) fail("{} is not an encoding", quote(encoding));
    is_windows_ = name.starts_with("cp125") || name.starts_with("windows125");
  }

  void start_string() {
    wide_string_ = wide_;
    if (converter_) iconv(converter_.get(), nullptr, nullptr, nullptr, nullptr);
  }

  // Consumes some of `rest`. Gives nothing for a byte order mark or a shift at the end of the text.
  std::optional<int32_t> take(std::string_view& rest) {
    if (wide_string_) return wide_string_->take(rest);
    if (!converter_) return take_utf8(rest);
    wchar_t character = 0;
    auto* in = const_cast<char*>(rest.data());
    auto* out = reinterpret_cast<char*>(&character);
    size_t in_left = rest.size();
    size_t out_left = sizeof character;
    // Enough for one character and a shift before it: given more, iconv would convert ahead each time.
    in_left = std::min<size_t>(in_left, 16);
    iconv(converter_.get(), &in, &in_left, &out, &out_left);
    const bool advanced = in != rest.data();
    rest.remove_prefix(in - rest.data());
    if (out_left == 0) return character;
    if (advanced) return std::nullopt;
    const auto byte = static_cast<uint8_t>(rest[0]);
    rest.remove_prefix(1);
    // Windows fills the gaps in its code pages with control characters.
    return is_windows_ && byte < 0xA0 ? byte : kNoCharacter;
  }

 private:
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  bool is_windows_ = false;
  std::optional<WideEncoding> wide_;
  std::optional<WideEncoding> wide_string_;  // With the byte order of the current string.
};

void append_big_endian(uint32_t unit, int size, std::string& text) {
  for (int shift = 8 * (size - 1); shift >= 0; shift -= 8) text += static_cast<char>(unit >> shift);
}

void append_utf16(int32_t character, std::string& text) {
  if (character < 0x10000) return append_big_endian(character, 2, text);
  append_big_endian(0xD800 + ((character - 0x10000) >> 10), 2, text);
  append_big_endian(0xDC00 + (character & 0x3FF), 2, text);
}

void append_utf32(int32_t character, std::string& text) { append_big_endian(character, 4, text); }

std::string utf8_in_case(std::string_view text, LetterCase wanted) {
  std::string valid;
  while (!text.empty()) {
    const int32_t character = take_utf8(text);
    append_utf8(character == kNoCharacter ? 0xFFFD : character, valid);
  }
  size_t size = 0;
  const auto map = wanted == LetterCase::Lower ? u8_tolower : u8_toupper;
  const std::unique_ptr<uint8_t, void (*)(void*)> mapped(
      map(reinterpret_cast<const uint8_t*>(valid.data()), valid.size(), nullptr, nullptr, nullptr, &size),
      std::free);
  if (!mapped) throw std::bad_alloc();
  return {mapped.get(), mapped.get() + size};
}

}  // namespace

Tensor change_case(const Tensor& text, LetterCase wanted, bool utf8) {
  const char first = wanted == LetterCase::Lower ? 'A' : 'a';
  return map_strings<std::string>(text, [&](std::string item) {
    const bool is_ascii = std::none_of(item.begin(), item.end(), [](char c) { return (c & 0x80) != 0; });
    if (utf8 && !is_ascii) return utf8_in_case(item, wanted);
    for (char& c : item) {
      if (c >= first && c < first + 26) c ^= 'a' ^ 'A';
    }
    return item;
  });
}

Tensors decode_characters(const Tensor& text, const std::string& encoding, const BadCharacters& bad) {
  Decoder decoder(encoding);
  Integers splits = {0};
  Integers characters;
  Integers offsets;
  for (const std::string& item : text.values<std::string>()) {
    decoder.start_string();
    for (std::string_view rest = item; !rest.empty();) {
      const int64_t offset = rest.data() - item.data();
      const std::optional<int32_t> character = decoder.take(rest);
      if (!character) continue;
      const bool is_broken = character == kNoCharacter;
      if (is_broken && bad.action == BadCharacters::Action::Fail) {
        fail("{} is not valid {} at byte {}", quote(item), encoding, offset);
      }
      const bool is_bad = is_broken || (bad.include_controls && character < 0x20);
      if (is_bad && bad.action == BadCharacters::Action::Drop) continue;
      characters.push_back(is_bad ? bad.replacement : *character);
      offsets.push_back(offset);
    }
    splits.push_back(std::ssize(characters));
  }
  return {integer_vector(splits), integer_vector(characters, DType::I32), integer_vector(offsets)};
}

Tensor encode_characters(const Tensor& code_points, const Tensor& row_splits, const std::string& encoding,
                         const BadCharacters& bad) {
  const auto append = encoding == "UTF-8"       ? append_utf8
                      : encoding == "UTF-16-BE" ? append_utf16
                      : encoding == "UTF-32-BE" ? append_utf32
                                                : nullptr;
  if (append == nullptr)
    fail("text can be written as UTF-8, UTF-16-BE or UTF-32-BE, not {}", quote(encoding));
  const Integers codes = integers_of(code_points, "the code points");
  const Integers splits = row_splits_of(row_splits, std::ssize(codes));
  Strings rows(splits.size() - 1);
  for (size_t row = 0; row < rows.size(); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      if (is_character(codes[i])) {
        append(static_cast<int32_t>(codes[i]), rows[row]);
      } else if (bad.action == BadCharacters::Action::Fail) {
        fail("{} is not the code point of a character", codes[i]);
      } else if (bad.action == BadCharacters::Action::Replace) {
        append(is_character(bad.replacement) ? bad.replacement : 0xFFFD, rows[row]);
      }
    }
  }
  return string_vector(std::move(rows));
}

Tensor encode_base64(const Tensor& bytes, bool pad) {
  return map_strings<std::string>(bytes, [&](std::string_view item) {
    std::string text;
    uint32_t bits = 0;
    int count = 0;
    for (const char byte : item) {
      bits = bits << 8 | static_cast<uint8_t>(byte);
      for (count += 8; count >= 6; count -= 6) text += kBase64[bits >> (count - 6) & 63];
    }
    if (count > 0) text += kBase64[bits << (6 - count) & 63];
    if (pad) text.resize(round_up(std::ssize(text), 4), '=');
    return text;
  });
}

Tensor decode_base64(const Tensor& text) {
  int8_t digit_values[256];
  std::fill_n(digit_values, 256, -1);
  for (int8_t value = 0; value < 64; ++value) digit_values[static_cast<uint8_t>(kBase64[value])] = value;
  return map_strings<std::string>(text, [&](std::string_view item) {
    if (item.size() % 4 == 0 && item.ends_with('=')) item.remove_suffix(item.ends_with("==") ? 2 : 1);
    if (item.size() % 4 == 1) fail("Base64 text cannot be {} characters long", item.size());
    std::string bytes;
    uint32_t bits = 0;
    int count = 0;
    for (const char& digit : item) {
      const int8_t value = digit_values[static_cast<uint8_t>(digit)];
      if (value < 0)
        fail("{} is not a digit of web-safe Base64, which has - and _ for + and /", quote({&digit, 1}));
      bits = bits << 6 | value;
      count += 6;
      if (count < 8) continue;
      count -= 8;
      bytes += static_cast<char>(bits >> count);
    }
    return bytes;
  });
}

Tensor decode_raw(const Tensor& bytes, DType dtype, bool little_endian, std::optional<int64_t> length) {
  if (!is_plain(dtype)) fail("bytes cannot be read as {}", name_of(dtype));
  const auto items = bytes.values<std::string>();
  const int64_t size = length ? *length : items.empty() ? 0 : std::ssize(items[0]);
  const auto width = static_cast<int64_t>(size_of(dtype));
  if (size % width != 0 || (length && size <= 0))
    fail("{} bytes do not make {} values", size, name_of(dtype));
  Shape shape = bytes.shape();
  shape.push_back(size / width);
  Tensor values = Tensor::zeros(dtype == DType::Bool ? DType::U8 : dtype, shape);
  auto* const begin = reinterpret_cast<char*>(values.bytes());
  char* end = begin;
  for (const std::string& item : items) {
    if (!length && std::ssize(item) != size)
      fail("the strings differ in length: {} and {}", size, item.size());
    item.copy(end, size);
    end += size;
  }
  const int64_t word = is_complex(dtype) ? width / 2 : width;
  for (char* first = begin; !little_endian && first != end; first += word) std::reverse(first, first + word);
  return convert(values, dtype);
}

}  // namespace thaw::host_ops
