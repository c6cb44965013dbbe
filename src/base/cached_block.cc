#include "base/cached_block.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "base/memory_limit.h"
#include "base/shape.h"

namespace thaw {
namespace {

using Mapping = CachedBlock::Mapping;
using Use = CachedBlock::Use;

constexpr size_t kSmallestBlock = size_t{64} << 10;

// So much may stay idle for good: the arenas of most models, whose calls then never start cold.
constexpr size_t kKeptBytes = size_t{32} << 20;
constexpr int kIdleSeconds = 4;
constexpr int kMostIdleTensors = 4;

// A small call must not keep a burst's arena from going idle.
constexpr size_t kLoosestFit = 8;

// Arenas come in a few sizes, so that slowly growing calls seldom need another. Untouched pages cost nothing.
size_t size_for(size_t bytes, Use use) {
  if (use == Use::Tensor) return round_up(bytes, kSmallestBlock);
  return round_up(std::max<size_t>(bytes, 1), std::max(kSmallestBlock, std::bit_floor(bytes) / 4));
}

Mapping map(size_t bytes, Use use) {
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* const start =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("there is no memory left for {} more bytes", bytes);
  auto* const memory = static_cast<std::byte*>(start);
  if (slack == 0) return {memory, bytes, use};

  const size_t before = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  munmap(memory, before);
  munmap(memory + before + bytes, slack - before);
  madvise(memory + before, bytes, MADV_HUGEPAGE);
  return {memory + before, bytes, use};
}

class Cache {
 public:
  // Never destroyed, since its thread and other statics may outlive it.
  static Cache& instance() {
    static Cache& cache = *new Cache;
    return cache;
  }

  // Empty if nothing fits. What the new block then makes needless is dropped, so that it adds to no peak.
  Mapping take(size_t bytes, Use use) {
    const size_t most = use == Use::Tensor ? bytes : std::max(kLoosestFit * bytes, kKeptBytes);
    Dropped dropped;
    const std::lock_guard lock(mutex_);
    for (auto block = idle_.end(); block != idle_.begin();) {
      if (--block; block->use == use && block->bytes >= bytes && block->bytes <= most) return remove(block);
    }
    drop_if(dropped, [&](const Idle& block) {
      return block.use == use && (use == Use::Tensor || block.bytes < bytes);
    });
    return {};
  }

  void keep(Mapping mapping) {
    Dropped dropped;
    const std::lock_guard lock(mutex_);
    idle_.push_back({mapping, seconds_});
    idle_bytes_ += mapping.bytes;
    if (mapping.use == Use::Tensor && std::ranges::count(idle_, Use::Tensor, &Idle::use) > kMostIdleTensors)
      dropped.mappings.push_back(remove(std::ranges::find(idle_, Use::Tensor, &Idle::use)));
    if (idle_bytes_ <= kKeptBytes || has_sweeper_) return;
    try {
      std::thread(&Cache::sweep, this).detach();
      has_sweeper_ = true;
    } catch (const std::system_error&) {
      drop_if(dropped, [&](const Idle&) { return idle_bytes_ > kKeptBytes; });
    }
  }

 private:
  struct Idle : Mapping {
    int64_t since;
  };

  // Declared before the lock, since unmapping is slow.
  struct Dropped {
    ~Dropped() {
      for (const Mapping& mapping : mappings) munmap(mapping.memory, mapping.bytes);
    }

    std::vector<Mapping> mappings;
  };

  Cache() {
    const auto in_child = [] {
      instance().has_sweeper_ = false;
      instance().mutex_.unlock();
    };
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); }, in_child);
  }

  Mapping remove(std::vector<Idle>::iterator block) {
    const Mapping mapping = *block;
    idle_.erase(block);
    idle_bytes_ -= mapping.bytes;
    return mapping;
  }

  template <class Predicate>
  void drop_if(Dropped& dropped, Predicate is_needless) {
    for (auto block = idle_.begin(); (block = std::ranges::find_if(idle_, is_needless)) != idle_.end();)
      dropped.mappings.push_back(remove(block));
  }

  void sweep() {
    for (bool goes_on = true; goes_on;) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      Dropped dropped;
      const std::lock_guard lock(mutex_);
      ++seconds_;
      drop_if(dropped, [&](const Idle& block) {
        return idle_bytes_ > kKeptBytes && seconds_ - block.since > kIdleSeconds;
      });
      goes_on = has_sweeper_ = idle_bytes_ > kKeptBytes;
    }
  }

  std::mutex mutex_;
  std::vector<Idle> idle_;  // The oldest first.
  size_t idle_bytes_ = 0;
  int64_t seconds_ = 0;  // Counted only while there is a sweeper.
  bool has_sweeper_ = false;
};

}  // namespace

CachedBlock::CachedBlock(size_t bytes, Use use)
    : mapping_(Cache::instance().take(size_for(bytes, use), use)) {
  if (mapping_.memory) return;
  claim_memory(static_cast<double>(bytes));
  mapping_ = map(size_for(bytes, use), use);
}

CachedBlock::~CachedBlock() { Cache::instance().keep(mapping_); }

}  // namespace thaw
