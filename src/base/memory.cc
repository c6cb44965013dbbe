#include "base/memory.h"

#include <algorithm>
#include <cstdlib>

#include "base/cached_block.h"
#include "base/error.h"
#include "base/memory_limit.h"

namespace thaw {
namespace {

// What a tensor takes besides its elements.
constexpr double kBookkeeping = 128;

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  // malloc would map and unmap a block anew each time to align it to a huge page.
  if (bytes >= kHugePage) {
    const auto block = std::make_shared<CachedBlock>(bytes, CachedBlock::Use::Tensor);
    return {block, block->data()};
  }
  const size_t alignment = bytes >= kAlignedBytes ? kCacheLine : alignof(std::max_align_t);
  claim_memory(static_cast<double>(bytes) + kBookkeeping);
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<size_t>(bytes, 1)) != 0)
    fail("there is no memory left for {} more bytes", bytes);
  return {memory, std::free};
}

}  // namespace thaw
