#pragma once

// FPGA boards as an accelerator.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::fpga {

// Uses the options' boards and report. The boards are first contacted when there is a job for them.
std::shared_ptr<runtime::Accelerator> make_device(const DeviceOptions& options);

// Throws unless the board answers an echo job within a few seconds.
void expect_answer(const std::string& address);

}  // namespace thaw::fpga
