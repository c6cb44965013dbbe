#pragma once

// Gamma, Bessel and other special functions.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// clang-format off
enum class SpecialFunction {
  LogGamma, Digamma, InverseErf, InverseNormal,
  BesselI0, BesselI0Scaled, BesselI1, BesselI1Scaled, BesselJ0, BesselJ1,
  BesselK0, BesselK0Scaled, BesselK1, BesselK1Scaled, BesselY0, BesselY1,
  LowerGamma, UpperGamma, Polygamma /* (order or a, x) */, Zeta /* (x, q) */,
  IncompleteBeta /* (a, b, x) */,
};
// clang-format on

// Of each element of float operands that have one shape. Incomplete functions are regularised.
Tensor evaluate(SpecialFunction function, std::span<const Tensor> operands);

}  // namespace thaw::host_ops
