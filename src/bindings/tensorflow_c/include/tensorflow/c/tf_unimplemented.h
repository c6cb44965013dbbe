#ifndef TENSORFLOW_C_TF_UNIMPLEMENTED_H_
#define TENSORFLOW_C_TF_UNIMPLEMENTED_H_

// What bindings such as Go's must link, though running a model needs none of it. Each function sets
// TF_UNIMPLEMENTED or, if it has no status, leaves that to the call that completes its work.

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/tf_attrtype.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_OperationDescription TF_OperationDescription;
typedef struct TF_Library TF_Library;

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;
  TF_AttrType type;
  int64_t total_size;
} TF_AttrMetadata;

// Building graphs

TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph*, const char*, const char*);
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription*, TF_Status*);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription*, const char*);
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription*, TF_Output);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription*, const TF_Output*, int);
TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription*, TF_Operation*);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription*, const char*, unsigned char);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription*, const char*, const unsigned char*, int);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription*, const char*, float);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription*, const char*, const float*, int);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription*, const char*, int64_t);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription*, const char*, const int64_t*, int);
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription*, const char*, const int64_t*, int);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription*, const char*, const int64_t* const*,
                                        const int*, int);
TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription*, const char*, const void*, size_t);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription*, const char*, const void* const*,
                                         const size_t*, int);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription*, const char*, TF_Tensor*, TF_Status*);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription*, const char*, TF_Tensor* const*, int,
                                         TF_Status*);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription*, const char*, TF_DataType);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription*, const char*, const TF_DataType*, int);
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph*, const char*, TF_Output*, int, TF_Output*, int,
                                              TF_Output*, TF_Status*, TF_Output*);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions*, const char*, int,
                                                            TF_Output);

// Reading definitions

TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph*, TF_Buffer*, TF_Status*);
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation*, const char*, TF_Status*);
TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation*, const char*, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation*, const char*, unsigned char*, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation*, const char*, unsigned char*, int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation*, const char*, float*, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation*, const char*, float*, int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation*, const char*, int64_t*, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation*, const char*, int64_t*, int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation*, const char*, int64_t*, int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(TF_Operation*, const char*, int64_t**, int*, int, int64_t*,
                                                 int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation*, const char*, void*, size_t, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(TF_Operation*, const char*, void**, size_t*, int, void*,
                                                  size_t, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation*, const char*, TF_Tensor**, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation*, const char*, TF_Tensor**, int, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation*, const char*, TF_DataType*, TF_Status*);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation*, const char*, TF_DataType*, int, TF_Status*);

// Partial runs

TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session*, const TF_Output*, int, const TF_Output*, int,
                                        const TF_Operation* const*, int, const char**, TF_Status*);
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session*, const char*, const TF_Output*, TF_Tensor* const*, int,
                                   const TF_Output*, TF_Tensor**, int, const TF_Operation* const*, int,
                                   TF_Status*);
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char*);

// TensorFlow's op libraries

TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char*, TF_Status*);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library*);

#ifdef __cplusplus
}
#endif

#endif
