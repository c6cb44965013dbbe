#include "ir/operands.h"

#include "base/error.h"
#include "base/limits.h"

namespace thaw::ir {

bool refine(Shape& shape, const Shape& other) {
  if (shape.size() != other.size()) return false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (differ(shape[axis], other[axis])) return false;
    shape[axis] = std::max(shape[axis], other[axis]);
  }
  return true;
}

std::string to_string(const Elements& elements) {
  std::string text;
  for (const auto& element : elements)
    text += (text.empty() ? "" : ",") + (element ? std::to_string(*element) : "?");
  return '[' + text + ']';
}

void expect_dtype(bool is_allowed, std::string_view op, const Type& type) {
  if (!is_allowed) fail("{} is not defined for {}", op, name_of(type.dtype));
}

void expect_rank(const Type& type, int rank, std::string_view role) {
  if (type.rank() != rank) fail("{} must have rank {}, but is {}", role, rank, to_string(type));
}

void expect_condition(const Type& type) {
  if (type.dtype != DType::Bool) fail("a condition must be bool, but is {}", to_string(type));
}

const Type& Operands::operator[](int position) const {
  if (types_[position].is_list()) fail("expected a tensor, but got {}", to_string(types_[position]));
  return types_[position];
}

const Type& Operands::list(int position) const {
  if (!types_[position].is_list()) fail("expected a list, but got {}", to_string(types_[position]));
  return types_[position];
}

Elements Operands::elements(int position, const Shape& shape, std::string_view role) const {
  const Type& type = (*this)[position];
  if (Shape merged = shape; type.dtype != DType::I64 || !refine(merged, type.shape)) {
    fail("{} must be {}, not {}", role, to_string(Type{DType::I64, shape}), to_string(type));
  }
  return type.is_static() ? elements_(position) : Elements(element_count(shape));
}

Elements Operands::vector(int position, std::string_view role, int64_t length) const {
  expect_rank((*this)[position], 1, role);
  if (length == kUnknown) length = types_[position].shape[0];
  if (length == kUnknown) needs_static("the length of {} must be known before the run", role);
  if (length > kMaxRank) fail("{} has {} axes, but the limit is {}", role, length, kMaxRank);
  return elements(position, {length}, role);
}

Shape Operands::shape(int position, int64_t rank) const {
  const Elements sizes = vector(position, "a shape", rank);
  Shape shape;
  for (const auto& size : sizes) {
    if (size && *size < 0) fail("the shape {} has a negative size", to_string(sizes));
    shape.push_back(size.value_or(kUnknown));
  }
  return shape;
}

int64_t Operands::count(int position, std::string_view role) const {
  const std::optional<int64_t> value = elements(position, {}, role)[0];
  if (value && *value < 0) fail("{} must not be negative, but is {}", role, *value);
  return value.value_or(kUnknown);
}

void Operands::expect_same_dtype(int first, int second) const {
  const DType a = (*this)[first].dtype, b = (*this)[second].dtype;
  if (a != b) fail("the operands must have one dtype, but are {} and {}", name_of(a), name_of(b));
}

}  // namespace thaw::ir
