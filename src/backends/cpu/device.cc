#include "backends/cpu/device.h"

namespace thaw::cpu {

std::shared_ptr<runtime::Device> make_device(int /*threads*/) { return runtime::make_reference_device(); }

}  // namespace thaw::cpu
