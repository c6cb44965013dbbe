#pragma once

// What one model's plans share on the CPU: a budget of threads, and packed weights.

#include <map>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "runtime/device.h"
#include "runtime/thread_pool.h"
#include "thaw/options.h"

namespace thaw::cpu {

using runtime::ThreadBudget;

// Weights in a kernel's layout. Each is packed once, and lives as long as some plan uses it.
class WeightCache {
 public:
  // `layout` is any text that tells one packing of `source` from another, and so settles the type and count.
  template <class T>
  std::shared_ptr<const T> get(const Tensor& source, const std::string& layout, int64_t count,
                               FunctionRef<void(T*)> pack) {
    return std::static_pointer_cast<const T>(
        get_bytes(source, layout, count * sizeof(T), [&](void* to) { pack(static_cast<T*>(to)); }));
  }

 private:
  std::shared_ptr<const void> get_bytes(const Tensor& source, const std::string& layout, size_t bytes,
                                        FunctionRef<void(void*)> pack);
  std::shared_ptr<void> reserve(size_t bytes);

  std::mutex mutex_;
  std::weak_ptr<void> slab_;
  size_t slab_bytes_ = 0;
  size_t slab_used_ = 0;
  std::map<std::pair<const void*, std::string>, std::weak_ptr<const void>> entries_;
  size_t sweep_at_ = 0;
};

// What all the plans of one model share.
struct Context {
  Context(runtime::Device& device, int thread_count, Precision precision);

  // Into how many tasks to cut work of about so many cycles. Several for each thread even out their speeds.
  int64_t task_count(double cycles, int64_t most) const;

  runtime::Device& device;
  const ThreadBudget threads;
  const Precision precision;  // Of the products whose weights are constant.
  WeightCache weights;
  int64_t cache_bytes;  // Of one core's own level-2 cache.
};

// The threads of one call, and the memory that they may use during one step.
struct Workspace {
  float* scratch(int worker) const {
    return reinterpret_cast<float*>(first_scratch + worker * scratch_bytes);
  }

  const ThreadBudget& threads;
  float* shared;
  std::byte* first_scratch;
  size_t scratch_bytes;
};

// The bounds of the i-th of `parts` nearly equal shares of `count` things.
constexpr std::pair<int64_t, int64_t> share(int64_t count, int64_t parts, int64_t i) {
  return {count * i / parts, count * (i + 1) / parts};
}

// Whether equal tasks keep the threads about equally busy.
constexpr bool is_balanced(int64_t tasks, int64_t threads) {
  return tasks % threads == 0 || tasks >= 8 * threads;
}

}  // namespace thaw::cpu
