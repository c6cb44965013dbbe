// Custom ops. A plug-in is a shared library that defines `thaw_plugin`. It needs only Thaw's headers, and
// links to nothing of Thaw's. It is loaded only when the user names it, and serves only that model.

#ifndef THAW_PLUGIN_H
#define THAW_PLUGIN_H

#include "thaw/thaw.h"

#ifdef __cplusplus
extern "C" {
#endif

#define THAW_PLUGIN_VERSION 1

// A single value is a list of one. At most one of the pointers is not NULL.
typedef struct {
  size_t count;
  const int64_t* integers;  // Also booleans, types as thaw_dtype, and the sizes of one shape.
  const float* floats;
  const thaw_string* strings;  // A zero byte follows each.
} thaw_attribute;

// One use of an op. All that it points to or returns is valid until the op's function returns.
typedef struct thaw_op_call thaw_op_call;
struct thaw_op_call {
  size_t input_count;
  const thaw_tensor* inputs;  // Without names. In `infer` they have no data, and an unknown size is -1.

  // NULL if the node lacks it. Files leave out attributes that have their default value.
  const thaw_attribute* (*attribute)(thaw_op_call* call, const char* name);

  // Adds the next output. In `infer`, a size may be -1, and the result is of no use. In `compute` it is the
  // elements to fill in, all zero, or NULL if the call has failed.
  void* (*add_output)(thaw_op_call* call, thaw_dtype dtype, int rank, const int64_t* shape);

  // Memory for strings of an output, which Thaw copies after the call. NULL if the call has failed.
  char* (*allocate)(thaw_op_call* call, size_t size);

  // Makes the load or the run fail with this message, and the node's name, when the function returns.
  void (*fail)(thaw_op_call* call, const char* message);
};

// The functions may be called on several threads at once, and must not throw.
typedef struct thaw_op {
  const char* name;  // The op's name in TensorFlow. It takes the place of Thaw's own op of that name.

  // Checks the inputs and attributes, and adds the outputs. It is called again as sizes become known, and
  // before each `compute`.
  void (*infer)(thaw_op_call* call);
  void (*compute)(thaw_op_call* call);

  // Only for an op with several named outputs: their names, separated by spaces. A list is followed by the
  // attribute that gives its length: "count parts*N".
  const char* outputs;

  // Otherwise equal inputs give equal outputs, so the op may be computed ahead of the run, or not at all.
  bool is_stateful;
} thaw_op;

typedef struct {
  int version;  // THAW_PLUGIN_VERSION. Later releases go on loading this one.
  size_t op_count;
  const thaw_op* ops;
} thaw_op_library;

THAW_PUBLIC extern const thaw_op_library thaw_plugin;

#ifdef __cplusplus
}
#endif

#endif
