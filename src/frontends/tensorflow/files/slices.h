#pragma once

// Rectangular parts of a stored variable.

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "thaw/tensor.h"

namespace thaw::tf {

struct Slice {
  Shape starts;
  Shape sizes;

  static Slice whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
  bool operator==(const Slice&) const = default;
};

// These two throw unless the slice lies inside `shape`.
Slice parse_slice_message(std::string_view message, const Shape& shape);
Slice parse_slice_text(std::string_view text, const Shape& shape);

// The key in a checkpoint's table of the slice of `name` that the TensorSliceProto describes.
std::string slice_key(std::string_view name, std::string_view message);

// Puts `wanted` together from those of the `stored` slices that it meets, which `read` gives by index.
Tensor assemble(DType dtype, const Slice& wanted, const std::vector<Slice>& stored,
                FunctionRef<Tensor(size_t)> read);

}  // namespace thaw::tf
