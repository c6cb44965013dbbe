#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace thaw {

std::shared_ptr<void> allocate(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  size_t alignment = alignof(std::max_align_t);
  if (bytes >= kAlignedBytes) alignment = bytes >= kHugePage ? kHugePage : kCacheLine;

  void* block = nullptr;
  if (posix_memalign(&block, alignment, std::max<size_t>(bytes, 1)) != 0) {
    fail("there is no memory left for {} more bytes", bytes);
  }
  if (alignment == kHugePage) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {block, std::free};
}

}  // namespace thaw
