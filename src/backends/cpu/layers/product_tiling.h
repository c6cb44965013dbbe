#pragma once

// What a layer's product costs, and how it is cut up for the caches and the threads.

#include "backends/cpu/layers/layer.h"

namespace thaw::cpu {

double arithmetic_cycles(int64_t rows, int64_t depth, int64_t columns, int64_t groups);

// How many pixels to take through all the panels before going on to the next.
int64_t block_pixels(const Context& context, int64_t weight_bytes, int64_t input_channels);

// Channels count as floats, here and above.
Tiling tile_product(const Context& context, int64_t pixels, int64_t panels, double cycles,
                    int64_t weight_bytes, int64_t input_channels, int64_t block);

// For the rows of a left operand that is copied: an odd number of cache lines, with one to spare.
constexpr int64_t narrow_stride(int64_t words) { return ((ceil_div(words, 16) + 1) | 1) * 16; }

}  // namespace thaw::cpu
