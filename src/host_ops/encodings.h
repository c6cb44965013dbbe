#pragma once

// What a string's bytes stand for: Unicode text, Base64, or numbers as they lie in memory.

#include "host_ops/operands.h"

namespace thaw::host_ops {

enum class LetterCase { Lower, Upper };

// Of the ASCII letters alone, or by Unicode's full mappings.
Tensor change_case(const Tensor& text, LetterCase wanted, bool utf8);

// What becomes of bytes that encode nothing and of numbers that are not characters.
struct BadCharacters {
  enum class Action { Replace, Drop, Fail };
  Action action = Action::Replace;
  int32_t replacement = 0xFFFD;
  bool include_controls = false;  // Whether U+0000 to U+001F are replaced or dropped too.
};

// (row splits, int32 code points, byte offset of each), with a row for each string. Encodings have the
// names that iconv knows.
Tensors decode_characters(const Tensor& text, const std::string& encoding, const BadCharacters& bad);

// The vector of the rows' strings.
Tensor encode_characters(const Tensor& code_points, const Tensor& row_splits, const std::string& encoding,
                         const BadCharacters& bad);

// With the alphabet for URLs, which has - and _.
Tensor encode_base64(const Tensor& bytes, bool pad);
Tensor decode_base64(const Tensor& text);

// Adds an axis. Strings are cut or zero-padded to `length` bytes; without one, they must be equally long.
Tensor decode_raw(const Tensor& bytes, DType dtype, bool little_endian, std::optional<int64_t> length);

}  // namespace thaw::host_ops
