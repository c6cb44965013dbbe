#pragma once

// Changing the type of a tensor's elements.

#include <vector>

#include "thaw/tensor.h"

namespace thaw {

// TensorFlow's Cast between plain types. Integers wrap, floats round to nearest even when narrowed and
// towards zero when they become integers, and a complex number loses its imaginary part. Returns the tensor
// itself if it has that type already. This is also how to read or write float16 and bfloat16.
Tensor convert(const Tensor& tensor, DType dtype);

// The same on bare arrays.
void convert_elements(DType from, const void* in, DType to, void* out, int64_t count);

// The elements of an integer or boolean tensor.
std::vector<int64_t> to_integers(const Tensor& tensor);

// The elements of any real tensor.
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace thaw
