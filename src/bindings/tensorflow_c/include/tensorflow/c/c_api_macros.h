#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

// What Thaw's headers for libtensorflow share. Their guards have TensorFlow's names, which clients test.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define THAW_LIBTENSORFLOW 1

#define TF_CAPI_EXPORT __attribute__((visibility("default")))

#endif
