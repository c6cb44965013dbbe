#pragma once

// A GPU as an accelerator.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::cuda {

std::shared_ptr<runtime::Accelerator> open_gpu(int ordinal, Precision precision);

}  // namespace thaw::cuda
