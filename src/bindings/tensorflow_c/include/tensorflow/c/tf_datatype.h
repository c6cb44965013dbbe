#ifndef TENSORFLOW_C_TF_DATATYPE_H_
#define TENSORFLOW_C_TF_DATATYPE_H_

// The types of a tensor's elements, numbered as in TensorFlow's files.

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

// A reference to a variable has its type plus 100, which a C++ enumeration can hold only if it is told so.
#ifdef __cplusplus
enum TF_DataType : unsigned {
#else
enum TF_DataType {
#endif
  TF_FLOAT = 1,
  TF_DOUBLE = 2,
  TF_INT32 = 3,
  TF_UINT8 = 4,
  TF_INT16 = 5,
  TF_INT8 = 6,
  TF_STRING = 7,  // Elements are TF_TString.
  TF_COMPLEX64 = 8,
  TF_COMPLEX = TF_COMPLEX64,
  TF_INT64 = 9,
  TF_BOOL = 10,
  TF_QINT8 = 11,
  TF_QUINT8 = 12,
  TF_QINT32 = 13,
  TF_BFLOAT16 = 14,
  TF_QINT16 = 15,
  TF_QUINT16 = 16,
  TF_UINT16 = 17,
  TF_COMPLEX128 = 18,
  TF_HALF = 19,
  TF_RESOURCE = 20,
  TF_VARIANT = 21,
  TF_UINT32 = 22,
  TF_UINT64 = 23,
  // Thaw computes with none of the rest.
  TF_FLOAT8_E5M2 = 24,
  TF_FLOAT8_E4M3FN = 25,
  TF_FLOAT8_E4M3FNUZ = 26,
  TF_FLOAT8_E4M3B11FNUZ = 27,
  TF_FLOAT8_E5M2FNUZ = 28,
  TF_INT4 = 29,
  TF_UINT4 = 30,
  TF_INT2 = 31,
  TF_UINT2 = 32,
};
typedef enum TF_DataType TF_DataType;

// Bytes per element, or 0 for strings and for the types that Thaw lacks.
TF_CAPI_EXPORT size_t TF_DataTypeSize(TF_DataType type);

#ifdef __cplusplus
}
#endif

#endif
