#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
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

// Arenas that the plans of one device take turns with, so that memory grows with the number of simultaneous
// calls and not with the number of plans.
class ArenaPool {
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

 public:
  class Lease {
   public:
    Lease(ArenaPool& pool, size_t bytes);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* data() const { return static_cast<std::byte*>(block_.memory.get()); }

   private:
    ArenaPool& pool_;
    Block block_;
  };

 private:
  std::mutex mutex_;
  std::vector<Block> idle_;
};

}  // namespace thaw::runtime
