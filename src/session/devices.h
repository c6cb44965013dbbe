#pragma once

// From a device's name to the device.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::session {

// Throws if the device is unknown or cannot be used. An accelerator comes with the CPU to fall back on.
std::shared_ptr<runtime::Device> make_device(const DeviceOptions& options);

}  // namespace thaw::session
