#pragma once

// Matching the pointwise nodes that a layer can apply as it stores.

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/uses.h"

namespace thaw::cpu {

// The pointwise nodes after a value that its layer can do as it stores: batch norm, bias, residual,
// activation. None of the values in between is read anywhere else.
struct EpilogueMatch {
  Epilogue epilogue;
  ir::Value residual;  // May be null, as may the computed bias and the gate.
  ir::Value bias;
  ir::Value gate;
  ir::Value output;
  std::vector<const ir::Node*> nodes;
};

// What a step can do besides a constant bias, a residual and a clamp.
struct Abilities {
  // Whether its sums are rounded in an order of its own anyway. Then a run of constant factors, divisors and
  // terms may become one scale and one bias. Otherwise every op rounds just as it would alone.
  bool regroups = false;
  bool computed_operands = false;  // A computed bias, and a gate.
  bool activation = true;
  bool dense_output = false;  // So that a gate may have another shape, as after a flattening.
};

EpilogueMatch match_epilogue(const Uses& uses, ir::Value value, Abilities abilities);

}  // namespace thaw::cpu
