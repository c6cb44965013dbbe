#pragma once

// Sharing a graph between an accelerator and the CPU.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::runtime {

// A device for any graph: the accelerator runs what it can, and the CPU the rest. Uses the options' name,
// strict and report.
std::shared_ptr<Device> with_fallback(std::shared_ptr<Accelerator> accelerator, std::shared_ptr<Device> cpu,
                                      DeviceOptions options);

}  // namespace thaw::runtime
