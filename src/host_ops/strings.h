#pragma once

// Cutting, joining and matching byte strings. Functions without a comment on shapes work on each element.

#include <memory>

#include "host_ops/operands.h"

namespace thaw::host_ops {

// What positions and lengths count.
enum class TextUnit { Byte, Utf8Character };

// int32.
Tensor lengths(const Tensor& text, TextUnit unit);

// Without white space at either end.
Tensor strip(const Tensor& text);
std::string_view strip(std::string_view text);

// All three have one shape. A negative position counts from the end.
Tensor substrings(const Tensor& text, const Tensor& positions, const Tensor& lengths, TextUnit unit);

// Along the last axis.
Tensor join(const Tensor& text, std::string_view separator);

// Joins the rows of a matrix that have one id, into `count` rows. Leading empty strings get no separator.
Tensor join_segments(const Tensor& text, const Tensor& ids, int64_t count, std::string_view separator);

// These split a vector into the (indices, values, shape) of a sparse matrix with a row for each string.
// The first splits at any of the bytes, or into single bytes if there are none.
Tensors split_at_bytes(const Tensor& text, std::string_view delimiters, bool skip_empty);
// The second splits at the whole separator, or at runs of white space if it is empty. A negative `limit` on
// the number of cuts is none.
Tensors split_at_separator(const Tensor& text, std::string_view separator, int64_t limit);

struct NgramOptions {
  Integers widths;
  std::string separator;
  std::string left_pad;
  std::string right_pad;
  int64_t pad_width = 0;    // If negative, one less than the n-gram's width.
  bool keep_short = false;  // A row that is too short for every width gives one n-gram of all its tokens.
};

// Of the rows of a ragged matrix: (n-grams, their row splits).
Tensors ngrams(const Tensor& tokens, const Tensor& row_splits, const NgramOptions& options);

// In RE2's syntax. Cheap to copy, and thread-safe.
class Regex {
 public:
  explicit Regex(const std::string& pattern);

  Tensor full_match(const Tensor& text) const;
  Tensor replace(const Tensor& text, const std::string& rewrite, bool everywhere) const;

  // Into Tokens, at each match of the first group. A match that `kept` matches whole is a token too.
  Tensors split(const Tensor& text, const Regex& kept) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace thaw::host_ops
