#include "bindings/tensorflow_c/handle.h"

#include "bindings/tensorflow_c/devices.h"
#include "bindings/tensorflow_c/status.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

const TF_Tensor& thaw::tensorflow_c::tensor_of(const TFE_TensorHandle* handle) {
  if (!handle) fail("the tensor's handle is NULL");
  return handle->tensor;
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return attempt(status, [&] {
    if (!tensor) fail("the tensor is NULL");
    return new TFE_TensorHandle{*tensor};
  });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleCopyToDevice(handle, nullptr, kCpuName, status);
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context*, const char* device,
                                               TF_Status* status) {
  return attempt(status, [&] {
    expect_cpu(device);
    return new TFE_TensorHandle{tensor_of(handle)};
  });
}

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return attempt(status, [&] { return new TF_Tensor(tensor_of(handle)); });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) { return TF_TensorType(&handle->tensor); }

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return attempt(status, [&] { return TF_NumDims(&tensor_of(handle)); }, -1);
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  const auto size = [&] {
    const Shape& shape = tensor_of(handle).shape;
    if (axis < 0 || axis >= shape.size()) fail("a tensor of shape {} has no axis {}", to_string(shape), axis);
    return shape[axis];
  };
  return attempt(status, size, -1);
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return attempt(status, [&] { return TF_TensorElementCount(&tensor_of(handle)); }, -1);
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return attempt(status, [&] {
    tensor_of(handle);
    return kCpuName;
  });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleDeviceName(handle, status);
}
