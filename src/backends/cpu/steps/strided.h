#pragma once

// Walking several arrays at once, each with strides of its own.

#include <vector>

#include "backends/cpu/step.h"

namespace thaw::cpu {

// The operand's strides in bytes, broadcast to the given rank.
Shape byte_strides(const Operand& operand, size_t rank);

// Drops axes of size 1 and merges those that every array steps through evenly. Leaves at least two axes.
void collapse(Shape& sizes, std::vector<Shape>& strides);

// The offset of a position that counts through the axes before `end_axis` in row-major order.
inline int64_t offset_at(int64_t position, const Shape& sizes, const Shape& strides, size_t end_axis) {
  int64_t offset = 0;
  for (size_t axis = end_axis; position > 0 && axis-- > 1; position /= sizes[axis]) {
    offset += position % sizes[axis] * strides[axis];
  }
  return end_axis > 0 ? offset + position * strides[0] : 0;
}

// Copies a plane of [rows, columns] elements of any plain size. Strides are in bytes.
struct Plane {
  int64_t row_stride;
  int64_t column_stride;
};
void copy_plane(const std::byte* from, Plane source, std::byte* to, Plane target, int64_t rows,
                int64_t columns, size_t element_size);

// A copy between two strided arrays of one shape, worked out ahead of the run.
class StridedCopy {
 public:
  StridedCopy(const Context& context, Shape sizes, Shape from_strides, Shape to_strides, size_t element_size);

  void run(const ThreadBudget& threads, const std::byte* from, std::byte* to) const;

 private:
  Shape sizes_;
  std::vector<Shape> strides_;
  size_t element_size_;
  int64_t rows_;
  int64_t tasks_;
};

}  // namespace thaw::cpu
