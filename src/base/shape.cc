#include "base/shape.h"

#include "base/error.h"

namespace thaw {

bool is_static(std::span<const int64_t> shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool empty = false;
  // Zeros are skipped, so that the strides of an empty tensor cannot overflow either.
  for (int64_t size : shape) {
    empty |= size == 0;
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      fail("the shape {} has too many elements", to_string(shape));
    }
  }
  if (empty) return 0;
  return is_static(shape) ? count : kUnknown;
}

Shape strides_of(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text = "[";
  for (int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kUnknown ? "?" : std::to_string(size);
  }
  return text + ']';
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace thaw
