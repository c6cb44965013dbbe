#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

// Graphs and sessions: the part of TensorFlow's C interface that Thaw provides, as THAW_LIBTENSORFLOW tells.
// Whatever deletes something also takes NULL.

#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Graph TF_Graph;
typedef struct TF_Operation TF_Operation;  // Lives while its graph, or a session on that, does.
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_DeviceList TF_DeviceList;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

// The release of TensorFlow whose interface this is, and then Thaw's own.
TF_CAPI_EXPORT const char* TF_Version(void);

// Graphs

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                                             const char* device);

// Adds all of a binary GraphDef's nodes, or none.
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options, TF_Status* status);

// These give NULL for an unknown name, and after the last operation. A position starts at 0.
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

// A rank or a size that is not known before the run is -1.
TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank,
                                           TF_Status* status);

// Operations. What fills a list stops at `capacity`, and returns the length of the whole.

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* operation);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* operation);
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* operation);

TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* operation);
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input input);
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* operation, TF_Output* inputs, int capacity);
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input input);
TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* operation);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int capacity);

TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* operation);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity);
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* operation);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* operation, TF_Operation** outputs,
                                                 int capacity);

// Sessions

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);  // Only "" gives a session.

// Of a binary ConfigProto, intra_op_parallelism_threads and operation_timeout_in_ms count. Success leaves the
// status as it was.
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                                 TF_Status* status);

// The graph may still grow, or be deleted. No variable has a value yet.
TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options,
                                         TF_Status* status);

// Fills `graph`, and `meta_graph_def` unless that is NULL. Both must be empty.
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                                        const TF_Buffer* run_options, const char* folder,
                                                        const char* const* tags, int tag_count,
                                                        TF_Graph* graph, TF_Buffer* meta_graph_def,
                                                        TF_Status* status);

// Any number of threads may call this at once. It borrows the inputs. The outputs are the caller's to delete,
// and NULL after a failure. Of the RunOptions, which may be NULL, timeout_in_ms counts. `run_metadata` stays
// empty.
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                                  TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                                  TF_Tensor** output_values, int output_count,
                                  const TF_Operation* const* targets, int target_count,
                                  TF_Buffer* run_metadata, TF_Status* status);

TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session,
                                    TF_Status* status);  // Also cancels the calls in progress.
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

// Devices. There is one, the CPU.

TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);
TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);

#ifdef __cplusplus
}
#endif

#include "tensorflow/c/tf_unimplemented.h"

#endif
