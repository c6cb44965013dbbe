#pragma once

// On the CPU, a handle is only a second owner of a tensor.

#include "bindings/tensorflow_c/tensor.h"
#include "tensorflow/c/eager/c_api.h"

struct TFE_TensorHandle {
  TF_Tensor tensor;
};

namespace thaw::tensorflow_c {

// Throws for NULL.
const TF_Tensor& tensor_of(const TFE_TensorHandle* handle);

}  // namespace thaw::tensorflow_c
