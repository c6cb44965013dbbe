#pragma once

// BERT's tokenizer, which cuts a word into the longest pieces that a vocabulary has. Tokens are as
// Tokens::finish() gives them.

#include "host_ops/table.h"

namespace thaw::host_ops {

struct WordpieceOptions {
  std::string suffix_mark;  // Precedes every piece of a word but the first.
  int64_t most_word_bytes = 0;
  int64_t most_piece_characters = 0;   // Or no limit.
  std::optional<std::string> unknown;  // Replaces what cannot be cut.
  bool splits_unknown = false;         // Whether that is a character, and not its word.
};

Tensors wordpieces(const Tensor& words, const Table& vocabulary, const WordpieceOptions& options);

// The `model` of these is the FlatBuffer that TF Text's FastWordpieceTokenizer or FastBertNormalizer holds.

Tensors fast_wordpieces(const Tensor& text, const Tensor& model);

// The vector of the rows' sentences.
Tensor join_wordpieces(const Tensor& ids, const Tensor& row_splits, const Tensor& model);

// (text, where each of its bytes and its end come from, the row splits of those).
Tensors normalize_for_bert(const Tensor& text, const Tensor& model, bool with_offsets);

}  // namespace thaw::host_ops
