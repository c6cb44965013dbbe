#include "backends/cpu/jit/scalar_loop.h"

namespace thaw::cpu {

std::unique_ptr<ScalarLoop> ScalarLoop::compile(const ir::Node& /*loop*/) { return nullptr; }

}  // namespace thaw::cpu
