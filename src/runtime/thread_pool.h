#pragma once

// The process's one pool of worker threads, which all models and all their callers share.

#include <cstdint>

#include "base/function_ref.h"

namespace thaw::runtime {

// For a process whose other threads have urgent work, such as a server's. It is not the default: beside
// another library's spinning pool, a worker that gives way misses the next loops.
void make_idle_workers_give_way();

// Marks this thread as busy while it lives, so that other calls leave it a share of the cores. May be nested.
class BusyThread {
 public:
  BusyThread();
  ~BusyThread();
  BusyThread(const BusyThread&) = delete;
  BusyThread& operator=(const BusyThread&) = delete;
};

// The right to use so many threads at once: the caller, who is thread 0, and workers of the pool.
class ThreadBudget {
 public:
  using Task = FunctionRef<void(int64_t task, int thread)>;

  // With 0, as many as the process may use.
  explicit ThreadBudget(int size);

  int size() const { return size_; }

  // Where a thread's share of the tasks begins.
  static int64_t first_task(int64_t count, int thread, int threads) {
    return (count * thread + threads - 1) / threads;
  }

  // Runs tasks [0, count), which must not throw. Thread t starts on the t-th share of them, so that similar
  // loops find their data in its cache, and then helps the others. The cores are divided evenly among the
  // busy threads, so a loop may get less than its budget, and one inside a task gets no workers.
  void parallel_for(int64_t count, Task task) const;

 private:
  int cores_;
  int size_;
};

}  // namespace thaw::runtime
