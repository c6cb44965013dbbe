#include "backends/cpu/layers/narrow_panels.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/simd/maps.h"

namespace thaw::cpu {
namespace {

// Calls visit(row, its weights), with zeros after the columns that there are.
void for_each_row(const float* values, const PackedMatrix::Source& source, int64_t first_column,
                  int64_t count, FunctionRef<void(int64_t, const float*)> visit) {
  float strip[kPackingStrip][kMaxPanelWidth];
  for (int64_t run = 0; run < std::ssize(source.run_offsets); ++run) {
    const MatrixView matrix{values + source.run_offsets[run], source.row_stride, source.column_stride};
    for (int64_t top = 0; top < source.depth; top += kPackingStrip) {
      const int64_t rows = std::min(kPackingStrip, source.depth - top);
      pack_rows(matrix.from(top, first_column), rows, count, kMaxPanelWidth, strip[0]);
      for (int64_t row = 0; row < rows; ++row) visit(run * source.depth + top + row, strip[row]);
    }
  }
}

// Into its place in each word of a row of the panel.
template <class Number>
void interleave(const Number* numbers, int64_t row, int64_t width, float* panel) {
  constexpr int64_t kPerWord = sizeof(float) / sizeof(Number);
  auto* const words = reinterpret_cast<uint32_t*>(panel) + row / kPerWord * width;
  const int shift = static_cast<int>(row % kPerWord * 8 * sizeof(Number));
  for (int64_t c = 0; c < width; ++c) words[c] = (shift == 0 ? 0 : words[c]) | uint32_t{numbers[c]} << shift;
}

// The rows of such a matrix adjoin, as do its columns.
template <class Number>
void pack_bytes(const uint8_t* bytes, const PackedMatrix::Source& source, int64_t count, int64_t width,
                float* panel, float* column_sums) {
  const ByteGrid grid = source.grid;
  int32_t sums[kMaxPanelWidth] = {};
  Number numbers[kMaxPanelWidth] = {};
  for (int64_t row = 0; row < std::ssize(source.run_offsets) * source.depth;
       ++row, bytes += source.row_stride) {
    for (int64_t c = 0; c < count; ++c) {
      sums[c] += grid.centred(bytes[c]);
      numbers[c] = static_cast<Number>(grid.centred(bytes[c]));
    }
    interleave(numbers, row, width, panel);
  }
  std::copy_n(sums, width, column_sums);
}

// 127 steps reach each column's largest magnitude.
template <class Number>
void pack_steps(const float* values, const PackedMatrix::Source& source, int64_t first_column, int64_t count,
                int64_t width, float* panel, ColumnScales<float> columns) {
  float largest[kMaxPanelWidth] = {}, factors[kMaxPanelWidth];
  int32_t sums[kMaxPanelWidth] = {};
  for_each_row(values, source, first_column, count, [&](int64_t, const float* weights) {
    for (int64_t c = 0; c < kMaxPanelWidth; ++c) largest[c] = std::max(largest[c], std::abs(weights[c]));
  });
  for (int64_t c = 0; c < kMaxPanelWidth; ++c) factors[c] = largest[c] > 1e-30F ? 127 / largest[c] : 0;
  for_each_row(values, source, first_column, count, [&](int64_t row, const float* weights) {
    Number numbers[kMaxPanelWidth];
    for (int64_t c = 0; c < kMaxPanelWidth; ++c) {
      const auto steps = static_cast<int32_t>(weights[c] * factors[c] + std::copysign(0.5F, weights[c]));
      sums[c] += steps;
      numbers[c] = static_cast<Number>(steps);
    }
    interleave(numbers, row, width, panel);
  });
  for (int64_t c = 0; c < width; ++c) {
    columns.scales[c] = largest[c] / 127;
    columns.sums[c] = static_cast<float>(sums[c]);
  }
}

}  // namespace

void pack_narrow_panel(const Tensor& tensor, const PackedMatrix::Source& source, int64_t first_column,
                       int64_t count, int64_t width, float* panel, ColumnScales<float> columns) {
  if (is_integer(tensor.dtype())) {
    const auto pack = source.arithmetic == Arithmetic::Int8 ? pack_bytes<uint8_t> : pack_bytes<uint16_t>;
    return pack(reinterpret_cast<const uint8_t*>(tensor.bytes()) + first_column, source, count, width, panel,
                columns.sums);
  }
  const float* const values = tensor.data<float>();
  if (source.arithmetic == Arithmetic::BFloat16) {
    const MapKernel round = cast_kernel(DType::F32, DType::BF16);
    return for_each_row(values, source, first_column, count, [&](int64_t row, const float* weights) {
      uint16_t halves[kMaxPanelWidth];
      round(weights, nullptr, nullptr, halves, width);
      interleave(halves, row, width, panel);
    });
  }
  const auto pack = source.arithmetic == Arithmetic::Int8 ? pack_steps<uint8_t> : pack_steps<uint16_t>;
  pack(values, source, first_column, count, width, panel, columns);
}

}  // namespace thaw::cpu
