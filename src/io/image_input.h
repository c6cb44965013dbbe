#pragma once

// Feeding a picture to a model.

#include <string>
#include <string_view>

#include "io/values.h"

namespace thaw::io {

// A JPEG or PNG in the size, layout and type that a numeric input takes. A note says what was done.
Tensor image_as_input(std::string_view bytes, const std::string& path, const ExpectedValue& expected,
                      const ValueOptions& options);

// Throws unless the range is one that `--pixels` takes. `path` is the image that needs it.
void expect_pixel_range(std::string_view range, const std::string& path);

// Whether the first axis of such an input counts images.
bool has_batch_of_images(const Shape& shape);

}  // namespace thaw::io
