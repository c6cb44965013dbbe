#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

// Dense row-major arrays.

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Tensor TF_Tensor;

// Borrows strings, and numbers that are aligned to 64 bytes, until their last user is deleted. Other data is
// copied and deallocated at once. Gives NULL, and deallocates, if `length` is too short for the numbers.
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data,
                                       size_t length,
                                       void (*deallocator)(void* data, size_t length, void* context),
                                       void* context);

// Numbers are left uninitialised. Strings are empty, and whoever fills them deallocates them.
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length);

TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int axis);  // -1 if there is no such axis.
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

// Makes `to` share the bytes of `from`, under another type and shape.
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                                         const int64_t* dims, int rank, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
