#pragma once

// Einsum, which other products are written with.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// Of one or two operands, with an equation such as "ab,bc->ac".
Value einsum(const std::string& equation, const Values& operands);

}  // namespace thaw::tf
