#pragma once

// Hiding a value from differentiation.

#include "ir/trace.h"

namespace thaw::ir {

// (x) -> x, which differentiation takes for a constant.
inline Value stop_gradient(Value x) {
  return composite(CompositeFn::StopGradient, {x}, [](const Values& in) { return in; })[0];
}

}  // namespace thaw::ir
