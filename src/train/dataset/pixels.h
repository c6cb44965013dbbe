#pragma once

// The range that a dataset's pixels are brought to.

#include <string>
#include <string_view>

#include "ir/graph.h"
#include "train/dataset/dataset.h"

namespace thaw::train {

// These ranges, "imagenet" and "caffe", are applied as pictures are decoded. The others scale bytes.
bool scales_each_channel(std::string_view range);

// Of "0..1", "0..255" or "-1..1", and back.
PixelScale scale_for(std::string_view range);
std::string range_of(PixelScale scale);

// Only uint8 is scaled. Throws if the examples are of another type, and plainly not in the range already.
void expect_scalable(const Dataset& data, std::string_view range);

// Adds to the current trace a batch of the data's inputs as a model gets them.
ir::Values scaled_inputs(std::span<const ir::Value> inputs, const Dataset& data);

}  // namespace thaw::train
