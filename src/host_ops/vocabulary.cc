#include "host_ops/vocabulary.h"

#include "host_ops/text_values.h"

namespace thaw::host_ops {
namespace {

// The file's lines. TensorFlow drops every carriage return.
Strings lines_of(std::string_view text, int64_t limit) {
  Strings lines;
  while (!text.empty() && std::ssize(lines) != limit) {
    const size_t end = std::min(text.find('\n'), text.size());
    claim_memory(static_cast<double>(end + sizeof(std::string)));
    std::erase(lines.emplace_back(text.substr(0, end)), '\r');
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

Tensor vocabulary_column(const Strings& lines, int64_t column, const VocabularyLayout& layout, DType dtype) {
  Tensor values(dtype, {std::ssize(lines)});
  for (int64_t row = 0; row < values.size(); ++row) {
    if (column == VocabularyLayout::kLineNumber) {
      values.data<int64_t>()[row] =
          static_cast<int64_t>(static_cast<uint64_t>(layout.first_line_number) + row);
      continue;
    }
    std::string_view field = lines[row];
    for (int64_t skipped = 0; skipped < column; ++skipped) {
      const size_t end = field.find(layout.delimiter);
      if (end == std::string_view::npos) fail("line {} of the vocabulary has no column {}", row + 1, column);
      field.remove_prefix(end + 1);
    }
    parse_element(column < 0 ? field : field.substr(0, field.find(layout.delimiter)), values, row);
  }
  return values;
}

}  // namespace

Tensors parse_vocabulary(std::string_view text, const VocabularyLayout& layout, DType key_dtype,
                         DType value_dtype) {
  const Strings lines = lines_of(text, layout.line_count);
  if (std::ssize(lines) < layout.line_count) {
    fail("the vocabulary should have {} lines, but has {}", layout.line_count, lines.size());
  }
  for (size_t row = 0; row < lines.size(); ++row) {
    if (lines[row].empty()) fail("line {} of the vocabulary is empty", row + 1);
  }
  return {vocabulary_column(lines, layout.key_column, layout, key_dtype),
          vocabulary_column(lines, layout.value_column, layout, value_dtype)};
}

}  // namespace thaw::host_ops
