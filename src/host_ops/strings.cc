#include "host_ops/strings.h"

#include <re2/re2.h>

#include "base/function_ref.h"

#include "host_ops/tokens.h"

namespace thaw::host_ops {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";
constexpr size_t kNowhere = std::string_view::npos;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

int64_t character_count(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

// The offset after `count` characters, or the size of a shorter text.
size_t skip_characters(std::string_view text, int64_t count) {
  size_t offset = 0;
  for (; count > 0 && offset < text.size(); --count) {
    ++offset;
    while (offset < text.size() && !starts_character(text[offset])) ++offset;
  }
  return offset;
}

std::string_view substring(std::string_view text, int64_t position, int64_t length, TextUnit unit) {
  const int64_t size = unit == TextUnit::Byte ? std::ssize(text) : character_count(text);
  if (position < -size || position > size) fail("position {} lies outside {}", position, quote(text));
  if (position < 0) position += size;
  // A negative length takes all the bytes that are left, but no characters.
  if (unit == TextUnit::Byte) return text.substr(position, length < 0 ? kNowhere : length);
  text.remove_prefix(skip_characters(text, position));
  return text.substr(0, skip_characters(text, length));
}

Tensors split_each(const Tensor& text, FunctionRef<void(std::string_view, Strings&)> append_tokens) {
  expect_rank(text, 1, "the strings to split");
  Strings tokens;
  Integers indices;
  int64_t row = 0;
  int64_t widest = 0;
  for (const std::string& item : text.values<std::string>()) {
    claim_memory(static_cast<double>(item.size()) * sizeof(std::string));
    const size_t before = tokens.size();
    append_tokens(item, tokens);
    const auto count = static_cast<int64_t>(tokens.size() - before);
    for (int64_t column = 0; column < count; ++column) {
      indices.push_back(row);
      indices.push_back(column);
    }
    widest = std::max(widest, count);
    ++row;
  }
  return {integer_tensor(indices, {std::ssize(indices) / 2, 2}), string_vector(std::move(tokens)),
          integer_vector({row, widest})};
}

void append_words(std::string_view text, int64_t limit, Strings& tokens) {
  for (size_t start = text.find_first_not_of(kWhiteSpace); start != kNowhere; --limit) {
    const size_t end = limit == 0 ? kNowhere : text.find_first_of(kWhiteSpace, start);
    tokens.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(kWhiteSpace, end);
    // The last allowed cut leaves a remainder, even an empty one.
    if (limit == 1 && start == kNowhere) tokens.emplace_back();
  }
}

// Those of one row, to each end of which `pad` padding tokens are added.
void append_ngrams(std::span<const std::string> row, int64_t width, int64_t pad, const NgramOptions& options,
                   Strings& grams) {
  const int64_t size = std::ssize(row);
  const double count = static_cast<double>(size) + 2.0 * pad - width + 1;
  const size_t longest_pad = std::max(options.left_pad.size(), options.right_pad.size());
  claim_memory(count * (static_cast<double>(width) * (1 + options.separator.size()) +
                        static_cast<double>(pad) * longest_pad + sizeof(std::string)));
  for (int64_t first = -pad; first + width <= size + pad; ++first) {
    std::string& gram = grams.emplace_back();
    for (int64_t i = first; i < first + width; ++i) {
      if (i > first) gram += options.separator;
      gram += i < 0 ? options.left_pad : i < size ? claimed(row[i]) : options.right_pad;
    }
  }
}

}  // namespace

Tensor lengths(const Tensor& text, TextUnit unit) {
  return map_strings<int32_t>(text, [&](std::string_view item) {
    return static_cast<int32_t>(unit == TextUnit::Byte ? std::ssize(item) : character_count(item));
  });
}

std::string_view strip(std::string_view text) {
  const size_t first = text.find_first_not_of(kWhiteSpace);
  if (first == kNowhere) return {};
  return text.substr(first, text.find_last_not_of(kWhiteSpace) + 1 - first);
}

Tensor strip(const Tensor& text) {
  return map_strings<std::string>(text, [](std::string_view item) { return strip(item); });
}

Tensor substrings(const Tensor& text, const Tensor& positions, const Tensor& lengths, TextUnit unit) {
  expect_shape(positions, text.shape(), "the positions");
  expect_shape(lengths, text.shape(), "the lengths");
  const Integers starts = to_integers(positions);
  const Integers counts = to_integers(lengths);
  return map_strings<std::string>(text, [&, first = text.data<std::string>()](const std::string& item) {
    const ptrdiff_t i = &item - first;
    return substring(item, starts[i], counts[i], unit);
  });
}

Tensor join(const Tensor& text, std::string_view separator) {
  if (text.rank() == 0) fail("a scalar has no axis to join along");
  Tensor joined(DType::String, Shape(text.shape().begin(), text.shape().end() - 1));
  const int64_t count = text.dim(-1);
  const auto* part = text.data<std::string>();
  claim_memory(static_cast<double>(text.size()) * separator.size());
  for (std::string& result : joined.values<std::string>()) {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) result += separator;
      result += claimed(*part++);
    }
  }
  return joined;
}

Tensor join_segments(const Tensor& text, const Tensor& ids, int64_t count, std::string_view separator) {
  expect_rank(text, 2, "the strings");
  expect_shape(ids, {text.dim(0)}, "the segment ids");
  const int64_t width = text.dim(1);
  Tensor joined(DType::String, {count, width});
  const auto* part = text.data<std::string>();
  claim_memory(static_cast<double>(text.size()) * separator.size());
  for (const int64_t id : to_integers(ids)) {
    if (id < 0 || id >= count) fail("segment {} is not among {} segments", id, count);
    for (std::string& result : joined.values<std::string>().subspan(id * width, width)) {
      if (!result.empty()) result += separator;
      result += claimed(*part++);
    }
  }
  return joined;
}

Tensors split_at_bytes(const Tensor& text, std::string_view delimiters, bool skip_empty) {
  return split_each(text, [&](std::string_view item, Strings& tokens) {
    if (delimiters.empty() || item.empty()) {
      for (const char byte : item) tokens.emplace_back(1, byte);
      return;
    }
    for (size_t start = 0; start <= item.size();) {
      const size_t end = std::min(item.find_first_of(delimiters, start), item.size());
      if (end > start || !skip_empty) tokens.emplace_back(item.substr(start, end - start));
      start = end + 1;
    }
  });
}

Tensors split_at_separator(const Tensor& text, std::string_view separator, int64_t limit) {
  limit = std::max<int64_t>(limit, -1);
  return split_each(text, [&](std::string_view item, Strings& tokens) {
    if (separator.empty() && limit != 0) return append_words(item, limit, tokens);
    for (int64_t cuts = 0; cuts != limit; ++cuts) {
      const size_t end = item.find(separator);
      if (end == kNowhere) break;
      tokens.emplace_back(item.substr(0, end));
      item.remove_prefix(end + separator.size());
    }
    tokens.emplace_back(item);
  });
}

Tensors ngrams(const Tensor& tokens, const Tensor& row_splits, const NgramOptions& options) {
  expect_rank(tokens, 1, "the tokens");
  for (const int64_t width : options.widths) {
    if (width < 1 || width > INT32_MAX) fail("an n-gram cannot have width {}", width);
  }
  // With no token at all TensorFlow makes no n-gram, not even of padding.
  if (tokens.size() == 0 || row_splits.size() == 0) {
    return {string_vector({}), Tensor::zeros(row_splits.dtype(), row_splits.shape())};
  }
  const Integers splits = row_splits_of(row_splits, tokens.size());
  Strings grams;
  Integers ends = {0};
  for (size_t r = 0; r + 1 < splits.size(); ++r) {
    const auto row = tokens.values<std::string>().subspan(splits[r], splits[r + 1] - splits[r]);
    for (const int64_t width : options.widths) {
      const int64_t pad = options.pad_width < 0 ? width - 1 : std::min(options.pad_width, width - 1);
      append_ngrams(row, width, pad, options, grams);
    }
    if (options.keep_short && !row.empty() && std::ssize(grams) == ends.back()) {
      const int64_t pad = options.pad_width;
      if (pad < 0 || pad > INT32_MAX) fail("short rows cannot be padded by {} tokens", pad);
      append_ngrams(row, std::ssize(row) + 2 * pad, pad, options, grams);
    }
    ends.push_back(std::ssize(grams));
  }
  return {string_vector(std::move(grams)), integer_vector(ends, row_splits.dtype())};
}

struct Regex::Compiled {
  explicit Compiled(const std::string& text) : pattern(text, RE2::Quiet) {}
  RE2 pattern;
};

Regex::Regex(const std::string& pattern) : compiled_(std::make_shared<Compiled>(pattern)) {
  if (!compiled_->pattern.ok()) {
    fail("{} is not a regular expression: {}", quote(pattern), quote(compiled_->pattern.error()));
  }
}

Tensor Regex::full_match(const Tensor& text) const {
  return map_strings<bool>(text,
                           [&](const std::string& item) { return RE2::FullMatch(item, compiled_->pattern); });
}

Tensor Regex::replace(const Tensor& text, const std::string& rewrite, bool everywhere) const {
  return map_strings<std::string>(text, [&](std::string item) {
    // Each byte may be a match, and each pair of the rewrite's may repeat it.
    claim_memory(static_cast<double>(item.size() + 1) * rewrite.size());
    if (everywhere) {
      RE2::GlobalReplace(&item, compiled_->pattern, rewrite);
    } else {
      RE2::Replace(&item, compiled_->pattern, rewrite);
    }
    return item;
  });
}

Tensors Regex::split(const Tensor& text, const Regex& kept) const {
  return tokenize(text, 100, [&](int64_t row, Tokens& tokens) {
    const std::string& item = text.data<std::string>()[row];
    re2::StringPiece rest = item, match;
    int64_t start = 0;
    for (; RE2::FindAndConsume(&rest, compiled_->pattern, &match); start = rest.data() - item.data()) {
      if (!match.data() || rest.data() == item.data() + start) fail("a separator cannot be empty");
      const int64_t end = match.data() - item.data();
      if (end > start) tokens.add_part(item, start, end);
      if (RE2::FullMatch(match, kept.compiled_->pattern)) tokens.add_part(item, end, end + std::ssize(match));
    }
    if (start < std::ssize(item)) tokens.add_part(item, start, std::ssize(item));
    tokens.end_row();
  });
}

}  // namespace thaw::host_ops
