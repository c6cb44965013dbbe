#pragma once

// Feeding a sound to a model.

#include <string>
#include <string_view>

#include "io/values.h"

namespace thaw::io {

// A WAV file in the length, layout and type that a numeric input takes. A note says what was done.
Tensor sound_as_input(std::string_view bytes, const std::string& path, const ExpectedValue& expected,
                      const ValueOptions& options);

// Whether the first axis of such an input counts sounds.
bool has_batch_of_sounds(const Shape& shape);

}  // namespace thaw::io
