#include "backends/cpu/steps/strided.h"

#include <cstring>

#include "backends/cpu/simd/training.h"

namespace thaw::cpu {
namespace {

template <int64_t kSize>
void copy_elements(const std::byte* from, Plane source, std::byte* to, Plane target, int64_t rows,
                   int64_t columns) {
  if (source.column_stride == 0 && target.column_stride == kSize) {
    for (int64_t row = 0; row < rows; ++row, from += source.row_stride, to += target.row_stride) {
      std::byte value[kSize];
      std::memcpy(value, from, kSize);
      for (int64_t i = 0; i < columns; ++i) std::memcpy(to + i * kSize, value, kSize);
    }
    return;
  }
  if (source.column_stride == -kSize && target.column_stride == kSize) {
    for (int64_t row = 0; row < rows; ++row, from += source.row_stride, to += target.row_stride) {
      for (int64_t i = 0; i < columns; ++i) std::memcpy(to + i * kSize, from - i * kSize, kSize);
    }
    return;
  }
  // A few columns at a time, so that a transposition uses all of each cache line that it loads.
  const bool transposes = std::abs(source.row_stride) < std::abs(source.column_stride) ||
                          std::abs(target.row_stride) < std::abs(target.column_stride);
  const int64_t strip = transposes ? 16 : columns;
  for (int64_t first = 0; first < columns; first += strip) {
    const int64_t end = std::min(columns, first + strip);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = first; i < end; ++i) {
        std::memcpy(to + row * target.row_stride + i * target.column_stride,
                    from + row * source.row_stride + i * source.column_stride, kSize);
      }
    }
  }
}

}  // namespace

Shape byte_strides(const Operand& operand, size_t rank) {
  const Shape& shape = operand.type->shape;
  Shape strides(rank, 0);
  auto stride = static_cast<int64_t>(size_of(operand.type->dtype));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    strides[rank - back] = size == 1 ? 0 : stride;
    stride *= back == 1 ? operand.stride : size;
  }
  return strides;
}

void collapse(Shape& sizes, std::vector<Shape>& strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(strides, [&](const Shape& s) {
                          return s[kept - 1] == s[axis] * sizes[axis];
                        });
    if (!merges) ++kept;
    sizes[kept - 1] = merges ? sizes[kept - 1] * sizes[axis] : sizes[axis];
    for (Shape& s : strides) s[kept - 1] = s[axis];
  }
  const size_t missing = kept < 2 ? 2 - kept : 0;
  sizes.resize(kept);
  sizes.insert(sizes.begin(), missing, 1);
  for (Shape& s : strides) {
    s.resize(kept);
    s.insert(s.begin(), missing, 0);
  }
}

void copy_plane(const std::byte* from, Plane source, std::byte* to, Plane target, int64_t rows,
                int64_t columns, size_t element_size) {
  const size_t bytes = columns * element_size;
  if (source.column_stride == element_size && target.column_stride == element_size && bytes > 16) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * target.row_stride, from + row * source.row_stride, bytes);
    return;
  }
  if (element_size == kFloat && source.row_stride == kFloat && target.column_stride == kFloat &&
      std::min(rows, columns) >= 8) {
    return transpose(reinterpret_cast<const float*>(from), source.column_stride / kFloat, columns, rows,
                     reinterpret_cast<float*>(to), target.row_stride / kFloat);
  }
  switch (element_size) {
    case 1: return copy_elements<1>(from, source, to, target, rows, columns);
    case 2: return copy_elements<2>(from, source, to, target, rows, columns);
    case 4: return copy_elements<4>(from, source, to, target, rows, columns);
    case 8: return copy_elements<8>(from, source, to, target, rows, columns);
    default: return copy_elements<16>(from, source, to, target, rows, columns);
  }
}

StridedCopy::StridedCopy(const Context& context, Shape sizes, Shape from_strides, Shape to_strides,
                         size_t element_size)
    : sizes_(std::move(sizes)),
      strides_{std::move(from_strides), std::move(to_strides)},
      element_size_(element_size) {
  collapse(sizes_, strides_);
  // The plane is made of the axes along which the target and the source are contiguous.
  const size_t row_axis = sizes_.size() - 2;
  const size_t contiguous =
      std::ranges::find(strides_[0], static_cast<int64_t>(element_size)) - strides_[0].begin();
  if (contiguous < row_axis) {
    for (Shape* list : {&sizes_, &strides_[0], &strides_[1]})
      std::swap((*list)[contiguous], (*list)[row_axis]);
  }
  const int64_t elements = element_count(sizes_);
  rows_ = elements / sizes_.back();
  tasks_ = context.task_count(
      static_cast<double>(elements) * (strides_[0].back() == element_size ? element_size / 8.0 : 1), rows_);
}

void StridedCopy::run(const ThreadBudget& threads, const std::byte* from, std::byte* to) const {
  const size_t row_axis = sizes_.size() - 2;
  const Plane source{strides_[0][row_axis], strides_[0].back()};
  const Plane target{strides_[1][row_axis], strides_[1].back()};
  threads.parallel_for(tasks_, [&](int64_t task, int) {
    for (auto [row, end] = share(rows_, tasks_, task); row < end;) {
      const int64_t rows = std::min(end - row, sizes_[row_axis] - row % sizes_[row_axis]);
      copy_plane(from + offset_at(row, sizes_, strides_[0], row_axis + 1), source,
                 to + offset_at(row, sizes_, strides_[1], row_axis + 1), target, rows, sizes_.back(),
                 element_size_);
      row += rows;
    }
  });
}

}  // namespace thaw::cpu
