#pragma once

// The streams that ops without a seed operand draw from.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// A node keeps its place in its stream, however often it is imported.
std::shared_ptr<ir::RandomGenerator> generator_of(const OpNode& node);

}  // namespace thaw::tf
