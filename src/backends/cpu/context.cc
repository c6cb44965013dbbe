#include "backends/cpu/context.h"

#include <unistd.h>

#include <utility>

#include "base/memory.h"
#include "base/shape.h"

namespace thaw::cpu {

std::shared_ptr<const void> WeightCache::get_bytes(const Tensor& source, const std::string& layout,
                                                   size_t bytes, FunctionRef<void(void*)> pack) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 64;
  }
  std::weak_ptr<const void>& entry = entries_[{source.bytes(), layout}];
  if (auto packed = entry.lock()) return packed;

  // The source is kept too, or its address could come to mean another tensor.
  using Owners = std::pair<std::shared_ptr<void>, std::shared_ptr<void>>;
  const auto owners = std::make_shared<Owners>(reserve(bytes), source.storage());
  pack(owners->first.get());
  std::shared_ptr<const void> packed(owners, owners->first.get());
  entry = packed;
  return packed;
}

// Slabs grow until they are made of huge pages, which fault in sooner and spare the TLB in every run.
std::shared_ptr<void> WeightCache::reserve(size_t bytes) {
  constexpr size_t kLargestSlab = size_t{16} << 20;
  bytes = round_up(bytes, kCacheLine);
  std::shared_ptr<void> slab = slab_.lock();
  if (!slab || slab_used_ + bytes > slab_bytes_) {
    slab_bytes_ = std::max(std::clamp(slab ? 4 * slab_bytes_ : 0, size_t{1} << 17, kLargestSlab), bytes);
    slab_ = slab = allocate(slab_bytes_);
    slab_used_ = 0;
  }
  return {slab, static_cast<std::byte*>(slab.get()) + std::exchange(slab_used_, slab_used_ + bytes)};
}

Context::Context(runtime::Device& device, int thread_count, Precision precision)
    : device(device), threads(thread_count), precision(precision) {
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  cache_bytes = reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : 1 << 20;
}

int64_t Context::task_count(double cycles, int64_t most) const {
  // Handing a task to another core, with its data, costs a good part of this.
  constexpr double kLeastCycles = 8000;
  constexpr int64_t kTasksPerThread = 4;
  const int64_t budget = threads.size();
  auto tasks = static_cast<int64_t>(
      std::min<double>(cycles / kLeastCycles, budget > 1 ? budget * kTasksPerThread : 1));
  tasks = std::clamp<int64_t>(tasks, 1, std::max<int64_t>(most, 1));
  return tasks > budget && tasks < most ? tasks / budget * budget : tasks;
}

}  // namespace thaw::cpu
