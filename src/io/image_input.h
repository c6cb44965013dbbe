#pragma once

// Feeding a picture to a model.

#include <string>
#include <string_view>

#include "io/values.h"

namespace thaw::io {

// A JPEG or PNG in the size, layout and type that a numeric input takes. A note says what was done.
Tensor image_as_input(std::string_view bytes, const std::string& path, const ExpectedValue& expected,
                      const ValueOptions& options);

}  // namespace thaw::io
