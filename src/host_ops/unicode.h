#pragma once

// Unicode's normal forms and properties of characters.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// The last is NFKC_Casefold, which also drops the characters that are invisible by default.
enum class NormalForm { Nfc, Nfd, Nfkc, Nfkd, Folded };

// Bytes that are not UTF-8 stay as they are.
Tensor normalize(const Tensor& text, NormalForm form);

// As ICU numbers them, or -1 outside Unicode's range.
int32_t script_of(int32_t character);

bool is_whitespace(int32_t character);

// What BERT makes a word by itself: punctuation, ASCII's symbols, and Chinese characters.
bool stands_alone(int32_t character);

}  // namespace thaw::host_ops
