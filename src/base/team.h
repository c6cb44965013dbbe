#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace thaw {

// How many threads this process can keep busy, given its affinity mask and its container's quota.
int available_threads();

// While it lives, this thread treats subnormal floats as zero, as TensorFlow's threads do.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  uint64_t saved_;
};

// Workers that help the calling thread. They start on first use, spin briefly between jobs, and then sleep.
class Team {
 public:
  using Task = FunctionRef<void(int64_t task, int worker)>;

  // The size counts the caller, who is worker 0.
  explicit Team(int size);
  ~Team();

  int size() const { return size_; }

  // Where a worker's share of a job begins.
  static int64_t first_task(int64_t count, int worker, int workers) {
    return (count * worker + workers - 1) / workers;
  }

  // Runs tasks [0, count), which must not throw. Worker w starts on the w-th share of them, so that similar
  // jobs find their data in its cache, and then helps the others. If the team is busy, the caller works
  // alone.
  void run(int64_t count, Task task);

 private:
  class Crew;

  int size_;
  std::unique_ptr<Crew> crew_;
  std::atomic<bool> busy_ = false;
};

}  // namespace thaw
