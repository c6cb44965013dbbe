#pragma once

// JSON as Python and Keras write it.

#include "frontends/keras/python/object.h"

namespace thaw::keras {

inline constexpr size_t kMaxJsonBytes = size_t{64} << 20;

// Takes NaN and Infinity. Tuples, slices and arrays, which Keras spells as dictionaries, come back as such.
Object parse_json(std::string_view text);

// Also the variant for URLs. White space is skipped.
std::string from_base64(std::string_view text);

}  // namespace thaw::keras
