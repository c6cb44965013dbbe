#pragma once

// Traces a wrong output back to the first node that is wrong.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/engines/engine.h"

namespace thaw::tools {

// The right values of a job's inner tensors: recorded ones, or a live peer's.
struct Oracle {
  std::string name;
  std::vector<std::string> tensors;
  std::function<NamedTensors(const std::vector<std::string>&)> fetch;
  bool untyped = false;
};

struct Divergence {
  std::string tensor;
  std::string op;
  std::string inputs;  // Their types and shapes.
  Comparison comparison;
  bool only_when_fused = false;  // It is right if the tensors before it are fetched too.
  bool only_a_tie = false;  // It is right on the oracle's inputs, which differ from Thaw's only by rounding.
  std::string saved;        // What came of saving it as a case.
};

// Empty if every tensor that the oracle has is right. If `save_to` is not empty, the node alone is written
// there as a case, with the oracle's values for its inputs and its result.
std::optional<Divergence> find_divergence(Engine& thaw, const Job& job, const Oracle& oracle,
                                          const Tolerance& tolerance, const std::string& save_to);

}  // namespace thaw::tools
