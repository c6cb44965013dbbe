#include "frontends/tensorflow/files/tensor_proto.h"

#include <cstring>

#include "base/convert.h"
#include "base/error.h"
#include "base/memory_limit.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

constexpr int kContentField = 4;

// The field of TensorProto that lists values of this type.
int values_field(DType dtype) {
  switch (dtype) {
    case DType::F32: return 5;
    case DType::F64: return 6;
    case DType::String: return 8;
    case DType::C64: return 9;
    case DType::I64: return 10;
    case DType::Bool: return 11;
    case DType::C128: return 12;
    case DType::F16:
    case DType::BF16: return 13;
    case DType::U32: return 16;
    case DType::U64: return 17;
    default: return 7;
  }
}

template <class T>
std::vector<T> listed_values(std::string_view message, DType dtype) {
  std::vector<T> values;
  const int number = values_field(dtype);
  for (io::Fields field(message); field.next();) {
    if (field.number() == number) field.append_to(values);
  }
  return values;
}

// Takes the leading bytes of each of `count` values that lie `stride` bytes apart. TensorFlow repeats the
// last value of a short list, and ignores the rest of a long one.
Tensor from_list(DType dtype, const Shape& shape, const void* values, size_t count, size_t stride) {
  if (count == 0) return Tensor::zeros(dtype, shape);
  Tensor tensor(dtype, shape);
  const size_t width = size_of(dtype);
  count = std::min<size_t>(count, tensor.size());
  if (count == 0) return tensor;
  if (stride == width) {
    std::memcpy(tensor.bytes(), values, count * width);
  } else {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(tensor.bytes() + i * width, static_cast<const char*>(values) + i * stride, width);
    }
  }
  std::byte* last = tensor.bytes() + (count - 1) * width;
  const size_t total = tensor.byte_size() - (count - 1) * width;
  for (size_t done = width; done < total; done *= 2)
    std::memcpy(last + done, last, std::min(done, total - done));
  return tensor;
}

template <class Float>
Tensor from_floats(std::string_view message, DType dtype, const Shape& shape) {
  const std::vector<Float> values = listed_values<Float>(message, dtype);
  return from_list(dtype, shape, values.data(), values.size() * sizeof(Float) / size_of(dtype),
                   size_of(dtype));
}

// Half-precision floats are here too: they are listed as their bit patterns.
Tensor from_integers(std::string_view message, DType dtype, const Shape& shape) {
  std::vector<int64_t> values = listed_values<int64_t>(message, dtype);
  if (dtype == DType::Bool) {
    for (int64_t& value : values) value = value != 0;
  }
  return from_list(dtype, shape, values.data(), values.size(), sizeof(int64_t));
}

Tensor from_strings(std::string_view message, const Shape& shape) {
  Tensor tensor(DType::String, shape);
  const std::vector<std::string_view> values = io::repeated_field(message, values_field(DType::String));
  if (values.empty()) return tensor;
  claim_memory(static_cast<double>(tensor.size() - std::ssize(values)) * values.back().size());
  size_t index = 0;
  for (std::string& element : tensor.values<std::string>())
    element = values[std::min(index++, values.size() - 1)];
  return tensor;
}

// All the lengths, then all the text.
Tensor from_string_content(std::string_view content, const Shape& shape) {
  std::vector<uint64_t> lengths;
  for (int64_t left = element_count(shape); left > 0; --left) lengths.push_back(io::take_varint(content));
  Tensor tensor(DType::String, shape);
  std::string* element = tensor.data<std::string>();
  for (uint64_t length : lengths) *element++ = io::take_bytes(content, length);
  if (!content.empty())
    fail("a string tensor of shape {} has {} bytes too many", to_string(shape), content.size());
  return tensor;
}

Tensor from_content(const io::Bytes& file, std::string_view content, DType dtype, const Shape& shape) {
  if (dtype == DType::String) return from_string_content(content, shape);
  expect_byte_size(content.size(), dtype, shape);
  return file.tensor(content, dtype, shape);
}

}  // namespace

TfType type_from(int64_t code) { return {static_cast<int>(code)}; }

PartialShape parse_shape(std::string_view message) {
  Shape shape;
  for (io::Fields field(message); field.next();) {
    if (field.number() == 2) shape.push_back(std::max(io::integer_field(field.bytes(), 1), kUnknown));
    if (field.number() == 3 && field.integer() != 0) return std::nullopt;
  }
  return shape;
}

LazyTensor parse_tensor(const io::Bytes& file, std::string_view message) {
  TfType type;
  Shape shape;
  for (io::Fields field(message); field.next();) {
    if (field.number() == 1) type = type_from(field.integer());
    if (field.number() == 2) shape = parse_shape(field.bytes()).value_or(Shape{kUnknown});
  }
  // Only the plain elements of weights are worth leaving in a file that may change.
  const std::string_view content = io::bytes_field(message, kContentField);
  if (file.is_mapped() && !content.empty() && type.dtype() && type.dtype() != DType::String) {
    const auto read = [=] {
      Tensor tensor = from_content(file, content, *type.dtype(), shape);
      file.expect_unchanged();
      return tensor;
    };
    return {type, shape, read, LazyTensor::Source::File};
  }
  return {type, shape, [=, own = file.copy(message)] { return decode_tensor(own, own.view(), type, shape); }};
}

Tensor decode_tensor(const io::Bytes& file, std::string_view message, TfType type, const Shape& shape) {
  const DType dtype = storable_dtype(type);
  if (!is_static(shape)) fail("a stored tensor has the incomplete shape {}", to_string(shape));
  if (const std::string_view content = io::bytes_field(message, kContentField); !content.empty())
    return from_content(file, content, dtype, shape);
  switch (dtype) {
    case DType::String: return from_strings(message, shape);
    case DType::F32:
    case DType::C64: return from_floats<float>(message, dtype, shape);
    case DType::F64:
    case DType::C128: return from_floats<double>(message, dtype, shape);
    default: return from_integers(message, dtype, shape);
  }
}

io::MessageWriter tensor_proto(const Tensor& tensor, TensorForm form) {
  const DType dtype = tensor.dtype();
  io::MessageWriter shape, message, packed;
  for (const int64_t size : tensor.shape())
    shape.nested(2, size == 0 ? io::MessageWriter() : io::MessageWriter().integer(1, size));
  message.integer(1, stored_type(dtype).code).nested(2, shape);
  if (tensor.size() == 0) return message;

  const int field = form == TensorForm::Content ? kContentField : values_field(dtype);
  const bool is_half = dtype == DType::F16 || dtype == DType::BF16;
  if (dtype == DType::String && form == TensorForm::Listed) {
    for (const std::string& text : tensor.values<std::string>()) message.text(field, claimed(text));
  } else if (dtype == DType::String) {
    for (const std::string& text : tensor.values<std::string>()) packed.varint(text.size());
    for (const std::string& text : tensor.values<std::string>()) packed.append(claimed(text));
    message.nested(field, packed);
  } else if (form == TensorForm::Listed && (is_integer(dtype) || dtype == DType::Bool || is_half)) {
    const Tensor integers = is_half ? Tensor(DType::U16, tensor.shape(), tensor.storage()) : tensor;
    const Tensor wide = convert(integers, DType::I64);
    for (const int64_t value : wide.values<int64_t>()) packed.varint(value);
    message.nested(field, packed);
  } else {
    message.elements(field, tensor);
  }
  return message;
}

TfType stored_type(DType dtype) {
  TfType type{1};
  while (type.dtype() != dtype || type.is_quantized()) ++type.code;
  return type;
}

DType storable_dtype(TfType type) {
  if (!type.dtype()) unsupported("stored tensors of type {} are not supported", type.name());
  return *type.dtype();
}

void expect_byte_size(uint64_t size, DType dtype, const Shape& shape) {
  if (!is_static(shape) || size % size_of(dtype) != 0 || size / size_of(dtype) != element_count(shape)) {
    fail("{} bytes are stored for a {} tensor of shape {}", size, name_of(dtype), to_string(shape));
  }
}

}  // namespace thaw::tf
