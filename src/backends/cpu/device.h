#pragma once

// The CPU as a device.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::cpu {

// With 0 threads, as many as the process may use.
std::shared_ptr<runtime::Device> make_device(int threads, Precision precision = Precision::Float32);

}  // namespace thaw::cpu
