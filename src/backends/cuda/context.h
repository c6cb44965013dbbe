#pragma once

// One model's kernels, weights and tuning results on a GPU.

#include <map>
#include <mutex>

#include "backends/cuda/disk_cache.h"
#include "backends/cuda/recipe.h"
#include "runtime/thread_pool.h"

namespace thaw::cuda {

// What all the plans of one model share. Hold `mutex` to build a plan; running one needs only what is const.
class Context {
 public:
  Context(Gpu its_gpu, Precision its_precision);

  // Gives each launch its kernel. With `is_chosen`, the kernels are also kept for other processes.
  void load_kernels(std::span<Launch* const> launches, bool is_chosen);

  // These live as long as some plan uses them.
  Memory upload(const Tensor& constant);
  Memory prepare(const Launch& setup, size_t bytes);  // What the launch writes.

  // The name of the candidate that was found to be the fastest.
  std::optional<std::string> find_choice(const std::string& problem) const;
  void store_choice(const std::string& problem, const std::string& name);

  const Gpu gpu;
  const Precision precision;
  const Stream stream;
  std::mutex mutex;
  const runtime::ThreadBudget copiers;  // One thread cannot fill the bus.

 private:
  struct Compiled {
    std::weak_ptr<const Kernel> kernel;
    std::string unsaved_code;
  };

  Memory resident(const std::string& key, std::vector<Tensor> sources, size_t bytes,
                  FunctionRef<void(std::byte*)> fill);

  DiskCache disk_;
  std::map<std::string, Compiled> kernels_;  // By source.
  std::map<std::string, std::weak_ptr<std::byte>> residents_;
  std::map<std::string, std::string> choices_;
};

inline uint64_t word_of(const std::byte* address) { return reinterpret_cast<uintptr_t>(address); }

}  // namespace thaw::cuda
