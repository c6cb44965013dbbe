#pragma once

// TensorShapeProto and TensorProto. A `message` is a part of `file`, which the results keep alive.

#include "frontends/tensorflow/files/graph_def.h"
#include "io/file.h"
#include "io/message_writer.h"

namespace thaw::tf {

TfType type_from(int64_t code);
TfType stored_type(DType dtype);

PartialShape parse_shape(std::string_view message);

LazyTensor parse_tensor(const io::Bytes& file, std::string_view message);

// For a TensorProto whose type and shape are known already, or stored elsewhere.
Tensor decode_tensor(const io::Bytes& file, std::string_view message, TfType type, const Shape& shape);

// In the field for its type, such as float_val, or as bytes in tensor_content.
enum class TensorForm { Listed, Content };

// With the bytes that TensorFlow gives it.
io::MessageWriter tensor_proto(const Tensor& tensor, TensorForm form);

// Throws Unsupported for the types whose values Thaw cannot hold.
DType storable_dtype(TfType type);

// Throws unless `size` bytes are exactly the elements of such a tensor.
void expect_byte_size(uint64_t size, DType dtype, const Shape& shape);

}  // namespace thaw::tf
