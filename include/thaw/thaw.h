// Thaw for C, and for any language that can call it. C++ has a face of its own in thaw/model.h.
//
// A function that can fail returns an error for the caller to free, or NULL. Text is UTF-8, and a list of
// texts ends with NULL. Any number of threads may use one model at once.

#ifndef THAW_THAW_H
#define THAW_THAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thaw/visibility.h"

#ifdef __cplusplus
extern "C" {
#endif

// Such as "0.1.0".
THAW_PUBLIC const char* thaw_version(void);

// Errors

typedef struct thaw_error thaw_error;

// Later releases may add kinds.
typedef enum {
  THAW_BAD_INPUT = 1,      // A file, feed or argument is wrong, or the model itself failed a check.
  THAW_UNSUPPORTED = 2,    // The model is valid, but Thaw cannot run it.
  THAW_STOPPED = 3,        // By a timeout, or by `cancelled`.
  THAW_DEVICE_FAILED = 4,  // An accelerator is missing, is out of memory, or has stopped answering.
  THAW_SYSTEM_FAILED = 5,  // Anything else, such as a lack of memory.
} thaw_status;

THAW_PUBLIC thaw_status thaw_error_status(const thaw_error* error);

// The cause is on the first line. Further lines say what to do next.
THAW_PUBLIC const char* thaw_error_message(const thaw_error* error);

// The graph node at fault, or "".
THAW_PUBLIC const char* thaw_error_node(const thaw_error* error);

// This and the other functions that free accept NULL.
THAW_PUBLIC void thaw_error_free(thaw_error* error);

// Tensors

typedef enum {
  THAW_UNKNOWN_DTYPE = 0,
  THAW_BOOL = 1,  // A byte that is 0 or 1.
  THAW_INT8 = 2,
  THAW_INT16 = 3,
  THAW_INT32 = 4,
  THAW_INT64 = 5,
  THAW_UINT8 = 6,
  THAW_UINT16 = 7,
  THAW_UINT32 = 8,
  THAW_UINT64 = 9,
  THAW_FLOAT16 = 10,
  THAW_BFLOAT16 = 11,
  THAW_FLOAT32 = 12,
  THAW_FLOAT64 = 13,
  THAW_COMPLEX64 = 14,
  THAW_COMPLEX128 = 15,
  THAW_STRING = 16,  // The elements are thaw_string.
} thaw_dtype;

// Any bytes. In a result, a zero byte follows them.
typedef struct {
  const char* data;
  size_t size;
} thaw_string;

// A view of a dense row-major array. It owns nothing.
typedef struct {
  const char* name;  // A signature's key, a tensor's name ("x:0") or a node's ("x").
  thaw_dtype dtype;
  int rank;
  const int64_t* shape;
  const void* data;
  size_t byte_size;  // Of `data`. It must agree with the dtype and the shape.
} thaw_tensor;

// An input or output of a model. An unknown rank or size is -1.
typedef struct {
  const char* name;    // The signature's key, or else the tensor's name.
  const char* tensor;  // "node:0".
  thaw_dtype dtype;
  int rank;
  const int64_t* shape;
  bool optional;  // An input that has a default.
} thaw_spec;

// Options
//
// Set `size` to the structure's, and leave zero whatever should have its default. Later releases add fields
// at the end, and tell from `size` which ones a program knew.

// When to give up, with THAW_STOPPED.
typedef struct {
  double timeout_seconds;
  bool (*cancelled)(void* context);  // Asked on the calling thread, every few milliseconds of a long call.
  void* context;
} thaw_stop;

typedef struct {
  size_t size;
  const char* signature;    // By default "serving_default", or else the evident one.
  const char* const* tags;  // By default the only tag set, or else "serve".
  const char* checkpoint;   // Weights for a graph that has none.

  const char* device;         // "cpu" by default, or "cuda", "cuda:1", "fpga", "reference".
  const char* precision;      // "fp32" by default; "bf16" or "int8" on the CPU; "tf32" or "fp16" on a GPU.
  const char* const* boards;  // Each FPGA's "HOST:PORT".
  int threads;                // By default as many as the process may use.
  bool strict;                // Makes it an error that a node has to leave the device for the CPU.
  bool no_folding;            // Kernels also compute what depends on no input.

  // Is told of nodes that leave the device, in place of standard error, for as long as the model lives.
  void (*report)(const char* message, void* context);
  void* report_context;

  const char* const* op_libraries;   // Plug-ins with custom ops. They are code: load only trusted ones.
  const char* const* allowed_paths;  // Where the model may read, besides its own assets.
  thaw_stop stop;                    // Loading runs the model's initialisers.
} thaw_load_options;

typedef struct {
  size_t size;
  const char* const* outputs;  // By default the model's.
  thaw_stop stop;
  const char* signature;  // By default the one that the model was loaded with. All share its variables.
} thaw_run_options;

// Models

typedef struct thaw_model thaw_model;
typedef struct thaw_results thaw_results;

// `path` is a GraphDef, a SavedModel or a checkpoint, named by any of its files or by its folder. `options`
// may be NULL. On failure, `*model` is NULL.
THAW_PUBLIC thaw_error* thaw_model_load(const char* path, const thaw_load_options* options,
                                        thaw_model** model);
THAW_PUBLIC void thaw_model_free(thaw_model* model);

// The arrays last as long as the model.
THAW_PUBLIC thaw_error* thaw_model_inputs(const thaw_model* model, const thaw_spec** specs, size_t* count);
THAW_PUBLIC thaw_error* thaw_model_outputs(const thaw_model* model, const thaw_spec** specs, size_t* count);

// The same for another of its signatures.
THAW_PUBLIC thaw_error* thaw_signature_inputs(const thaw_model* model, const char* signature,
                                              const thaw_spec** specs, size_t* count);
THAW_PUBLIC thaw_error* thaw_signature_outputs(const thaw_model* model, const char* signature,
                                               const thaw_spec** specs, size_t* count);

// The feeds are read where they lie, and only during the call. `options` may be NULL. On failure, `*results`
// is NULL.
THAW_PUBLIC thaw_error* thaw_model_run(const thaw_model* model, const thaw_tensor* feeds, size_t feed_count,
                                       const thaw_run_options* options, thaw_results** results);

// Results are in the order asked for. They last until they are freed, whatever happens to the model.
THAW_PUBLIC size_t thaw_results_count(const thaw_results* results);

// NULL if there is no such result.
THAW_PUBLIC const thaw_tensor* thaw_results_at(const thaw_results* results, size_t index);
THAW_PUBLIC const thaw_tensor* thaw_results_find(const thaw_results* results, const char* name);

THAW_PUBLIC void thaw_results_free(thaw_results* results);

#ifdef __cplusplus
}
#endif

#endif
