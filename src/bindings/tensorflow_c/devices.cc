#include "bindings/tensorflow_c/devices.h"

#include "bindings/tensorflow_c/status.h"
#include "tensorflow/c/eager/c_api.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

struct TF_DeviceList {};

namespace {

// What TensorFlow reports for any CPU. It limits nothing.
constexpr int64_t kNominalMemory = 256 << 20;

template <class Value>
Value device_property(int index, TF_Status* status, Value value, Value fallback = {}) {
  const auto checked = [&] {
    if (index != 0) fail("there is no device {}", index);
    return value;
  };
  return attempt(status, checked, fallback);
}

}  // namespace

void thaw::tensorflow_c::expect_cpu(std::string_view device) {
  if (!device.empty() && !device.ends_with("CPU:0") && !device.ends_with("cpu:0") && !device.ends_with("CPU"))
    fail("there is no device {}, but only {}", quote(device), kCpuName);
}

TF_DeviceList* TF_SessionListDevices(TF_Session*, TF_Status* status) {
  return attempt(status, [] { return new TF_DeviceList; });
}

TF_DeviceList* TFE_ContextListDevices(TFE_Context*, TF_Status* status) {
  return TF_SessionListDevices(nullptr, status);
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList*) { return 1; }

const char* TF_DeviceListName(const TF_DeviceList*, int index, TF_Status* status) {
  return device_property(index, status, kCpuName);
}
const char* TF_DeviceListType(const TF_DeviceList*, int index, TF_Status* status) {
  return device_property(index, status, "CPU");
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList*, int index, TF_Status* status) {
  return device_property<int64_t>(index, status, kNominalMemory, -1);
}
