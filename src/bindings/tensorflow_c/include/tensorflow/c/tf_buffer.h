#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

// Bytes, usually those of a protobuf message.

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

// A program may fill one in itself. Deleting it calls the deallocator, if there is one.
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length);  // Holds a copy.
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
