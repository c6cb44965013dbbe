// Which library this is.

#include "tensorflow/c/c_api.h"

const char* TF_Version() { return THAW_TF_VERSION; }
