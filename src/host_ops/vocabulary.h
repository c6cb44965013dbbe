#pragma once

// Reading a table's contents from a vocabulary file.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// Where in the lines of a vocabulary file a table's keys and values are.
struct VocabularyLayout {
  static constexpr int64_t kLineNumber = -1;
  static constexpr int64_t kWholeLine = -2;

  int64_t key_column = kWholeLine;
  int64_t value_column = kLineNumber;
  char delimiter = '\t';
  int64_t line_count = -1;  // If not negative, the file must have that many, and the rest are ignored.
  int64_t first_line_number = 0;
};

// The vectors (keys, values).
Tensors parse_vocabulary(std::string_view text, const VocabularyLayout& layout, DType key_dtype,
                         DType value_dtype);

}  // namespace thaw::host_ops
