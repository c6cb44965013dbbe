// The functions of tf_unimplemented.h.

#include "bindings/tensorflow_c/graph.h"
#include "bindings/tensorflow_c/status.h"

struct TF_OperationDescription {};

namespace {

constexpr const char* kBuild = "build graphs: import a GraphDef or load a SavedModel";
constexpr const char* kDefine = "give definitions: read them from the model's file";
constexpr const char* kRunPartly = "run a graph in parts: use TF_SessionRun";
constexpr const char* kLoadOps = "load TensorFlow's op libraries, though it has the common text ops built in";

void decline(TF_Status* status, const char* function, const char* task) {
  *status = {TF_UNIMPLEMENTED, fmt::format("{}: Thaw's libtensorflow does not {}", function, task)};
}

}  // namespace

TF_OperationDescription* TF_NewOperation(TF_Graph*, const char*, const char*) {
  return new TF_OperationDescription;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* description, TF_Status* status) {
  delete description;
  decline(status, __func__, kBuild);
  return nullptr;
}

void TF_SetDevice(TF_OperationDescription*, const char*) {}
void TF_AddInput(TF_OperationDescription*, TF_Output) {}
void TF_AddInputList(TF_OperationDescription*, const TF_Output*, int) {}
void TF_AddControlInput(TF_OperationDescription*, TF_Operation*) {}
void TF_SetAttrBool(TF_OperationDescription*, const char*, unsigned char) {}
void TF_SetAttrBoolList(TF_OperationDescription*, const char*, const unsigned char*, int) {}
void TF_SetAttrFloat(TF_OperationDescription*, const char*, float) {}
void TF_SetAttrFloatList(TF_OperationDescription*, const char*, const float*, int) {}
void TF_SetAttrInt(TF_OperationDescription*, const char*, int64_t) {}
void TF_SetAttrIntList(TF_OperationDescription*, const char*, const int64_t*, int) {}
void TF_SetAttrShape(TF_OperationDescription*, const char*, const int64_t*, int) {}
void TF_SetAttrShapeList(TF_OperationDescription*, const char*, const int64_t* const*, const int*, int) {}
void TF_SetAttrString(TF_OperationDescription*, const char*, const void*, size_t) {}
void TF_SetAttrStringList(TF_OperationDescription*, const char*, const void* const*, const size_t*, int) {}
void TF_SetAttrTensor(TF_OperationDescription*, const char*, TF_Tensor*, TF_Status* status) {
  decline(status, __func__, kBuild);
}

void TF_SetAttrTensorList(TF_OperationDescription*, const char*, TF_Tensor* const*, int, TF_Status* status) {
  decline(status, __func__, kBuild);
}

void TF_SetAttrType(TF_OperationDescription*, const char*, TF_DataType) {}
void TF_SetAttrTypeList(TF_OperationDescription*, const char*, const TF_DataType*, int) {}
void TF_AddGradientsWithPrefix(TF_Graph*, const char*, TF_Output*, int, TF_Output*, int, TF_Output*,
                               TF_Status* status, TF_Output*) {
  decline(status, __func__, kBuild);
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char*, int, TF_Output) {
  options->maps_inputs = true;
}

void TF_GraphToGraphDef(TF_Graph*, TF_Buffer*, TF_Status* status) { decline(status, __func__, kDefine); }

int TF_OperationOutputListLength(TF_Operation*, const char*, TF_Status* status) {
  decline(status, __func__, kDefine);
  return -1;
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation*, const char*, TF_Status* status) {
  decline(status, __func__, kDefine);
  return {};
}

void TF_OperationGetAttrBool(TF_Operation*, const char*, unsigned char*, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrBoolList(TF_Operation*, const char*, unsigned char*, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrFloat(TF_Operation*, const char*, float*, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrFloatList(TF_Operation*, const char*, float*, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrInt(TF_Operation*, const char*, int64_t*, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrIntList(TF_Operation*, const char*, int64_t*, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrShape(TF_Operation*, const char*, int64_t*, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrShapeList(TF_Operation*, const char*, int64_t**, int*, int, int64_t*, int,
                                  TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrString(TF_Operation*, const char*, void*, size_t, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrStringList(TF_Operation*, const char*, void**, size_t*, int, void*, size_t,
                                   TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrTensor(TF_Operation*, const char*, TF_Tensor**, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrTensorList(TF_Operation*, const char*, TF_Tensor**, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrType(TF_Operation*, const char*, TF_DataType*, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_OperationGetAttrTypeList(TF_Operation*, const char*, TF_DataType*, int, TF_Status* status) {
  decline(status, __func__, kDefine);
}

void TF_SessionPRunSetup(TF_Session*, const TF_Output*, int, const TF_Output*, int,
                         const TF_Operation* const*, int, const char** handle, TF_Status* status) {
  *handle = nullptr;
  decline(status, __func__, kRunPartly);
}

void TF_SessionPRun(TF_Session*, const char*, const TF_Output*, TF_Tensor* const*, int, const TF_Output*,
                    TF_Tensor**, int, const TF_Operation* const*, int, TF_Status* status) {
  decline(status, __func__, kRunPartly);
}

void TF_DeletePRunHandle(const char*) {}
TF_Library* TF_LoadLibrary(const char*, TF_Status* status) {
  decline(status, __func__, kLoadOps);
  return nullptr;
}

void TF_DeleteLibraryHandle(TF_Library*) {}
