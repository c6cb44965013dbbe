#pragma once

#include <string_view>

#include "ir/trace.h"

namespace thaw::ir {

// (x) -> x, which differentiation takes for a constant.
inline constexpr std::string_view kStopGradient = "stop_gradient";

inline Value stop_gradient(Value x) {
  return composite(std::string(kStopGradient), {x}, [](const Values& in) { return in; })[0];
}

}  // namespace thaw::ir
