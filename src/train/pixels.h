#pragma once

// The range that a dataset's pixels are brought to: "0..1", "0..255" or "-1..1".

#include <string>
#include <string_view>

#include "train/dataset.h"

namespace thaw::train {

PixelScale scale_for(std::string_view range);

// Empty unless the examples are pixels.
std::string pixel_range_of(const Dataset& data);

// Only uint8 is scaled. Throws if the examples are of another type, and plainly not in the range already.
void expect_scalable(const Dataset& data, std::string_view range);

}  // namespace thaw::train
