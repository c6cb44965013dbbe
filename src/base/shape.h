#pragma once

// Arithmetic on shapes.

#include <optional>
#include <span>
#include <string>

#include "thaw/tensor.h"

namespace thaw {

// A shape of which even the rank may be unknown.
using PartialShape = std::optional<Shape>;

bool is_static(std::span<const int64_t> shape);

// The product of the sizes: 0 if one is 0, otherwise kUnknown if one is unknown. Throws on overflow.
int64_t element_count(std::span<const int64_t> shape);

// Row-major strides, in elements.
Shape strides_of(std::span<const int64_t> shape);

// "[?,224,224,3]".
std::string to_string(std::span<const int64_t> shape);

// Counts a negative axis from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, int rank);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace thaw
