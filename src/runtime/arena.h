#pragma once

// Where the values of one call lie in its block of memory.

#include <cstddef>
#include <span>
#include <vector>

namespace thaw::runtime {

// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes;
  int first;
  int last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // Multiples of the cache line.
  size_t bytes = 0;
};

// Places buffers so that no two overlap while both are in use.
ArenaLayout plan_arena(std::span<const Lifetime> buffers);

}  // namespace thaw::runtime
