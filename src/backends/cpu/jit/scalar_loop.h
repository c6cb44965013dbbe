#pragma once

// The loop compiler, as the rest of the back end sees it.

#include <memory>

#include "ir/graph.h"

namespace thaw::cpu {

// A While node whose values all have one element, compiled to machine code.
class ScalarLoop {
 public:
  // Null if it cannot.
  static std::unique_ptr<ScalarLoop> compile(const ir::Node& loop);

  virtual ~ScalarLoop() = default;

  // One pointer per node input and result. Thread-safe. Throws Error.
  virtual void run(const void* const* inputs, void* const* results) const = 0;
};

}  // namespace thaw::cpu
