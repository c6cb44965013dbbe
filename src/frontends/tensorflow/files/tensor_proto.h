#pragma once

// TensorShapeProto and TensorProto. A `message` is a part of `file`, which the results keep alive.

#include "frontends/tensorflow/files/graph_def.h"
#include "io/file.h"

namespace thaw::tf {

TfType type_from(int64_t code);

PartialShape parse_shape(std::string_view message);

LazyTensor parse_tensor(const io::Bytes& file, std::string_view message);

// For a TensorProto whose type and shape are known already, or stored elsewhere.
Tensor decode_tensor(const io::Bytes& file, std::string_view message, TfType type, const Shape& shape);

// Throws Unsupported for the types whose values Thaw cannot hold.
DType storable_dtype(TfType type);

// Throws unless `size` bytes are exactly the elements of such a tensor.
void expect_byte_size(uint64_t size, DType dtype, const Shape& shape);

}  // namespace thaw::tf
