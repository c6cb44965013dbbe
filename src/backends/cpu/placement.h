#pragma once

// Giving each value of a plan its memory.

#include "backends/cpu/step.h"

namespace thaw::cpu {

struct Buffer {
  const ir::Type* type = nullptr;
  bool held = false;
  const Tensor* constant = nullptr;
};

// Decides where every operand lives, and returns the size of the arena. Parts of a channel concatenation are
// made in place, outputs take over dead inputs, and the remaining buffers share the arena by their lifetimes.
// Buffer 0 stands for the arena itself. `results` are read after the block.
size_t place(Block& block, std::vector<Operand>& results, std::vector<Buffer>& buffers);

}  // namespace thaw::cpu
