#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/shape.h"

namespace thaw {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// What a tensor takes besides its elements.
constexpr double kBookkeeping = 128;

// malloc returns blocks this large to the system, and to fault them in again can take longer than to compute
// what they hold. So the last few are kept for the next call's results, marked as free for the system to
// take.
constexpr size_t kRecycledBytes = size_t{32} << 20;

struct Block {
  ~Block() { std::free(memory); }

  void* memory;
  size_t bytes;
};

// Without a lock, which a fork could leave held.
std::atomic<Block*> spares[4];

void* allocate_aligned(size_t bytes, size_t alignment) {
  claim_memory(static_cast<double>(bytes) + kBookkeeping);
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0)
    fail("there is no memory left for {} more bytes", bytes);
  if (alignment == kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

void keep_spare(Block* block) {
  madvise(block->memory, block->bytes, MADV_FREE);
  for (std::atomic<Block*>& spare : spares) {
    if (block = spare.exchange(block); !block) return;
  }
  delete block;
}

// Spares that are passed over are dropped, so that they never add to the peak.
Block* take_block(size_t bytes) {
  for (auto spare = std::rbegin(spares); spare != std::rend(spares); ++spare) {
    Block* const block = spare->exchange(nullptr);
    if (block && block->bytes == bytes) return block;
    delete block;
  }
  return new Block{allocate_aligned(bytes, kHugePage), bytes};
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  if (bytes >= kRecycledBytes) {
    const std::shared_ptr<Block> block(take_block(round_up(bytes, kHugePage)), keep_spare);
    return {block, block->memory};
  }
  size_t alignment = alignof(std::max_align_t);
  if (bytes >= kAlignedBytes) alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  return {allocate_aligned(std::max<size_t>(bytes, 1), alignment), std::free};
}

}  // namespace thaw
