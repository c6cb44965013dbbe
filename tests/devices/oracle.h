#pragma once

#include "devices/cases.h"
#include "runtime/device.h"

namespace thaw::test {

// The case's graph, as a device is given it.
ir::GraphPtr specialized(const DeviceCase& subject);

// Runs the case more than once, with different values, on the device and on the reference interpreter.
void expect_parity(runtime::Device& device, const DeviceCase& subject);

}  // namespace thaw::test
