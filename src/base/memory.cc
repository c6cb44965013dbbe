#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/cached_block.h"
#include "base/error.h"
#include "base/memory_limit.h"

namespace thaw {
namespace {

// What a tensor takes besides its elements.
constexpr double kBookkeeping = 128;

// malloc would often return blocks this large to the system at once.
constexpr size_t kCachedBytes = size_t{6} << 20;

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  if (bytes >= kCachedBytes) {
    const auto block = std::make_shared<CachedBlock>(bytes, CachedBlock::Use::Tensor);
    return {block, block->data()};
  }
  size_t alignment = alignof(std::max_align_t);
  if (bytes >= kAlignedBytes) alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  claim_memory(static_cast<double>(bytes) + kBookkeeping);
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<size_t>(bytes, 1)) != 0)
    fail("there is no memory left for {} more bytes", bytes);
  if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace thaw
