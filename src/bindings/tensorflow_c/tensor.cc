#include "bindings/tensorflow_c/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "bindings/tensorflow_c/status.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "tensorflow/c/tf_tstring.h"

namespace thaw::tensorflow_c {
namespace {

// That of all of TensorFlow's tensors, on which programs rely.
constexpr size_t kAlignment = 64;
static_assert(kCacheLine % kAlignment == 0);

bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % kAlignment == 0; }

std::shared_ptr<void> allocate_aligned(size_t length) {
  if (length >= kAlignedBytes) return allocate(length);
  constexpr std::align_val_t kAligned{kAlignment};
  return {operator new(length, kAligned), [](void* data) { operator delete(data, kAligned); }};
}

std::shared_ptr<void> aligned_copy(const void* data, size_t length) {
  std::shared_ptr<void> copy = allocate_aligned(length);
  if (length > 0) std::memcpy(copy.get(), data, length);
  return copy;
}

// Throws unless the shape is valid and its elements fit in the length.
void expect_room(const Shape& shape, size_t element_size, size_t length) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail("a tensor cannot have a negative size");
  const size_t count = element_count(shape);
  if (element_size > 0 && count > length / element_size)
    fail("{} bytes are too few for a tensor of shape {}", length, to_string(shape));
}

// Null if the tensor is not valid, or there is no memory for it.
TF_Tensor* new_tensor(TF_DataType type, const int64_t* dims, int rank, size_t length,
                      FunctionRef<std::shared_ptr<void>()> data) {
  TF_Status unheard;
  return attempt(&unheard, [&] {
    Shape shape(dims, dims + rank);
    expect_room(shape, TF_DataTypeSize(type), length);
    return new TF_Tensor{type_of(type), std::move(shape), data(), length};
  });
}

TF_Tensor from_strings(const Tensor& tensor) {
  const size_t count = tensor.size(), length = count * sizeof(TF_TString);
  const std::shared_ptr<void> memory = allocate_aligned(length);
  const std::span strings(static_cast<TF_TString*>(memory.get()), count);
  std::ranges::fill(strings, TF_TString{});
  const std::shared_ptr<void> owner(memory.get(), [memory, strings](void*) {
    for (TF_TString& string : strings) TF_StringDealloc(&string);
  });
  for (TF_TString* string = strings.data(); const std::string& text : tensor.values<std::string>())
    TF_StringCopy(string++, text.data(), text.size());
  return {type_of(TF_STRING), tensor.shape(), owner, length};
}

}  // namespace

Tensor to_engine(const TF_Tensor& tensor) {
  const std::optional<DType> dtype = tensor.type.dtype();
  if (!dtype) unsupported("tensors of type {} are not supported", tensor.type.name());
  if (dtype != DType::String) return {*dtype, tensor.shape, tensor.data};

  expect_room(tensor.shape, sizeof(TF_TString), tensor.length);
  Tensor texts(DType::String, tensor.shape);
  const auto* string = static_cast<const TF_TString*>(tensor.data.get());
  for (std::string& text : texts.values<std::string>()) {
    text.assign(TF_StringGetDataPointer(string), TF_StringGetSize(string));
    ++string;
  }
  return texts;
}

TF_Tensor from_engine(const Tensor& tensor, tf::TfType declared) {
  if (tensor.dtype() == DType::String) return from_strings(tensor);
  const bool can_share = tensor.bytes() && is_aligned(tensor.bytes());
  return {declared.dtype() == tensor.dtype() ? base_type(declared) : tf::stored_type(tensor.dtype()),
          tensor.shape(), can_share ? tensor.storage() : aligned_copy(tensor.bytes(), tensor.byte_size()),
          tensor.byte_size()};
}

}  // namespace thaw::tensorflow_c

using namespace thaw;
using namespace thaw::tensorflow_c;

size_t TF_DataTypeSize(TF_DataType type) {
  const std::optional<DType> dtype = type_of(type).dtype();
  return dtype && is_plain(*dtype) ? size_of(*dtype) : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void*, size_t, void*), void* context) {
  const std::shared_ptr<void> borrowed(data, [=](void*) {
    if (deallocator) deallocator(data, length, context);
  });
  return new_tensor(type, dims, rank, length, [&] {
    return type == TF_STRING || is_aligned(data) ? borrowed : aligned_copy(data, length);
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length) {
  return new_tensor(type, dims, rank, length, [&] {
    std::shared_ptr<void> data = allocate_aligned(length);
    if (type == TF_STRING) std::memset(data.get(), 0, length);
    return data;
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return data_type_of(tensor->type); }
int TF_NumDims(const TF_Tensor* tensor) { return static_cast<int>(tensor->shape.size()); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < TF_NumDims(tensor) ? tensor->shape[axis] : kUnknown;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return element_count(tensor->shape); }
size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor->length; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor->data.get(); }
bool TF_TensorIsAligned(const TF_Tensor* tensor) { return is_aligned(tensor->data.get()); }

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to, const int64_t* dims,
                          int rank, TF_Status* status) {
  attempt(status, [&] {
    Shape shape(dims, dims + rank);
    const size_t old_size = TF_DataTypeSize(TF_TensorType(from)), new_size = TF_DataTypeSize(type);
    expect_room(shape, new_size, from->length);
    if (old_size == 0 || new_size == 0 ||
        element_count(from->shape) * old_size != element_count(shape) * new_size) {
      fail("{} {} cannot be read as {} {}", from->type.name(), to_string(from->shape), type_of(type).name(),
           to_string(shape));
    }
    *to = {type_of(type), std::move(shape), from->data, from->length};
  });
}
