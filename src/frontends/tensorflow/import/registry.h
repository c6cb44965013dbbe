#pragma once

// The TensorFlow ops that Thaw knows.

#include <string_view>
#include <vector>

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// Null if the op has no lowering.
const OpEntry* find_op(std::string_view op);

struct OpFamily {
  std::string_view name;
  std::vector<std::string_view> ops;  // Sorted.
};

// Sorted by name.
std::vector<OpFamily> op_families();

// The words of an OpEntry's `ops` or `outputs`.
std::vector<std::string_view> split_words(std::string_view text);

}  // namespace thaw::tf
