#include "api/devices.h"

#include "backends/cpu/device.h"
#include "base/error.h"

namespace thaw::api {

std::shared_ptr<runtime::Device> make_device(const DeviceOptions& options) {
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
  if (options.name == "cpu") return cpu::make_device(options.threads);
  if (options.name == "reference") return runtime::make_reference_device();
  if (options.name == "cuda" || options.name == "fpga") {
    unsupported("the device {} is not available in this build\nuse --device cpu", quote(options.name));
  }
  fail("there is no device {}\nuse --device cpu", quote(options.name));
}

}  // namespace thaw::api
