#pragma once

// Memory that is kept from one call for the next, and goes back to the system once the calls have stopped.

#include <cstddef>
#include <cstdint>

namespace thaw {

// To fault a block in again can take longer than to compute what it holds. So the process reuses its blocks,
// and a background thread unmaps those that have been idle for a few seconds.
class CachedBlock {
 public:
  enum class Use : uint8_t {
    Tensor,  // It may be kept for good, so it is no larger than it has to be.
    Arena,   // For one call. All models take turns with these, so there are as many as simultaneous calls.
  };

  struct Mapping {
    std::byte* memory = nullptr;
    size_t bytes = 0;
    Use use = Use::Tensor;
  };

  // Uninitialised, and aligned to a page.
  CachedBlock(size_t bytes, Use use);
  ~CachedBlock();
  CachedBlock(const CachedBlock&) = delete;
  CachedBlock& operator=(const CachedBlock&) = delete;

  std::byte* data() const { return mapping_.memory; }

 private:
  Mapping mapping_;
};

}  // namespace thaw
