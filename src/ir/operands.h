#pragma once

// What the inference rules share. Private to src/ir.

#include <string_view>

#include "ir/infer.h"

namespace thaw::ir {

constexpr bool is_real(DType dtype) { return is_integer(dtype) || is_float(dtype); }
constexpr bool is_number(DType dtype) { return is_real(dtype) || is_complex(dtype); }
constexpr bool is_ordered(DType dtype) { return is_real(dtype) || dtype == DType::Bool; }

// Whether two sizes are known to differ.
constexpr bool differ(int64_t a, int64_t b) { return a != b && a != kUnknown && b != kUnknown; }

// Adds what `other` knows to `shape`. Returns false if they cannot be the same shape.
bool refine(Shape& shape, const Shape& other);

std::string to_string(const Elements& elements);

void expect_dtype(bool is_allowed, std::string_view op, const Type& type);
void expect_rank(const Type& type, int rank, std::string_view role);
void expect_condition(const Type& type);

// An op's operands. Every accessor throws unless the operand is of the sort that it asks for.
class Operands {
 public:
  Operands(std::span<const Type> types, FunctionRef<Elements(int)> elements)
      : types_(types), elements_(elements) {}

  int size() const { return static_cast<int>(types_.size()); }
  std::span<const Type> types() const { return types_; }

  const Type& operator[](int position) const;  // A tensor.
  const Type& list(int position) const;

  // int64 operands.
  Elements elements(int position, const Shape& shape, std::string_view role) const;
  Elements vector(int position, std::string_view role, int64_t length = kUnknown) const;
  Shape shape(int position, int64_t rank = kUnknown) const;
  int64_t count(int position, std::string_view role) const;

  void expect_same_dtype(int first, int second) const;

 private:
  std::span<const Type> types_;
  FunctionRef<Elements(int)> elements_;
};

// The rules from MatMul to Resample.
Type infer_heavy(const Op& op, const Operands& in);

}  // namespace thaw::ir
