#pragma once

// Catching a board's wrong answers.

#include "backends/fpga/protocol.h"

namespace thaw::fpga {

// Whether the reply is the convolution of the request, whose numbers must be finite and not subnormal.
//
// The protocol's checksum is a plain sum, which datagrams that change places leave as it is, in either
// direction. This notices any error above about 1e-4 of the largest sum that the pixels nearby could give,
// for a ninth of the convolution's arithmetic. It allows for all the rounding of both kinds of board.
bool is_convolution(std::span<const uint32_t> request, std::span<const uint32_t> reply);

}  // namespace thaw::fpga
