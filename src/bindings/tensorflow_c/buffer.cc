#include "bindings/tensorflow_c/buffer.h"

TF_Buffer thaw::tensorflow_c::buffer_with(std::string_view bytes) {
  char* const copy = new char[bytes.size()];
  bytes.copy(copy, bytes.size());
  return {copy, bytes.size(), [](void* data, size_t) { delete[] static_cast<char*>(data); }};
}

using namespace thaw::tensorflow_c;

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }

TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  return new TF_Buffer(buffer_with(view_of(bytes, length)));
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator)
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  delete buffer;
}
