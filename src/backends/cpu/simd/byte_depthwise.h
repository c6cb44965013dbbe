#pragma once

// 3×3 depthwise convolution of bytes with AVX-512 VNNI, which takes a column of the window as one word.

#include "backends/cpu/simd/kernels.h"

namespace thaw::cpu {

inline constexpr int64_t kDepthwiseBlock = 64;

// A run of output pixels of one row, for up to a block of channels.
struct DepthwiseRow {
  const uint8_t* rows[3];  // Their column 0, or null in the padding.
  int64_t pixel_stride;
  int64_t width;  // Of the image.
  int64_t first_column;
  ByteGrid grid;
  const uint32_t* weights;  // [3, kDepthwiseBlock], each with a byte for each row.
  int64_t pixels, channels;
  float* sums;  // Receives int32 [pixels, kDepthwiseBlock], of unsigned inputs that are not centred.
};

// Null if the processor lacks the instruction, or the step is above 2.
using DepthwiseKernel = void (*)(const DepthwiseRow& row);
DepthwiseKernel byte_depthwise_kernel(int64_t step);

}  // namespace thaw::cpu
