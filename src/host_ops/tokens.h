#pragma once

// Splitting text into tokens, as TF Text does.

#include "base/function_ref.h"
#include "host_ops/operands.h"

namespace thaw::host_ops {

// A ragged matrix of tokens, with a row for each string. A tokenizer without a vocabulary gives ids of 0.
class Tokens {
 public:
  enum Part { kTexts, kIds, kStarts, kEnds, kRowSplits };

  // `start` and `end` are bytes of the string.
  void add(std::string text, int64_t start, int64_t end, int64_t id = 0);
  void add_part(std::string_view whole, int64_t start, int64_t end) {
    add(std::string(whole.substr(start, end - start)), start, end);
  }
  void end_row() { row_splits_.push_back(size()); }

  int64_t size() const { return std::ssize(texts_); }
  void truncate(int64_t size);
  void append(Tokens rows);

  // In the order of Part.
  Tensors finish() &&;

 private:
  Strings texts_;
  Integers ids_, starts_, ends_, row_splits_ = {0};
};

// `split` adds the tokens of the string at a position, and ends its row. Several threads may call it.
Tensors tokenize(const Tensor& text, double cycles_per_byte, FunctionRef<void(int64_t, Tokens&)> split);

// `separators` has a bit for each character.
Tensors split_at_characters(const Tensor& text, std::string_view separators);

// These split rows of characters, into (characters, their splits by token, the first and the last position
// of each token in its row, the tokens' splits by row).
Tensors split_at_whitespace(const Tensor& characters, const Tensor& row_splits);
Tensors split_by_script(const Tensor& characters, const Tensor& row_splits, bool keep_whitespace);

// For ragged matrices with as many rows, (values, row splits) each: the row splits that are left if the rows
// of one number take a token each in turn, until they have `budget` in all.
Tensors trim_in_turns(std::span<const Tensor> values, std::span<const Tensor> row_splits, int64_t budget);

}  // namespace thaw::host_ops
