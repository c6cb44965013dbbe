#pragma once

// Parallel loops for code that knows nothing of threads, such as the host ops. They use those of the call
// that is in progress, and outside any call run on the caller alone.

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

#include "base/function_ref.h"
#include "base/stop_relay.h"

namespace thaw {

// Visits ranges that together make up [0, count). If visits throw, the error is that of the first such range,
// as it would be on one thread. A loop inside one of several ranges is not cut up again.
void for_each_range(int64_t count, double cycles_per_item,
                    FunctionRef<void(int64_t first, int64_t end)> visit);

// While it lives, this thread's for_each_range() shares out its work.
class ThreadLoan {
 public:
  using Task = FunctionRef<void(int64_t first, int64_t end)>;
  using Loop = FunctionRef<void(int64_t count, double cycles, Task task)>;  // Its tasks do not throw.

  explicit ThreadLoan(const Loop& loop);
  ~ThreadLoan();
  ThreadLoan(const ThreadLoan&) = delete;
  ThreadLoan& operator=(const ThreadLoan&) = delete;

 private:
  const Loop* previous_;
};

// Carries an exception out of the tasks of a parallel loop, which must not throw. So they may poll_stop().
class FirstFailure {
 public:
  // Does nothing if a task with a lower number has failed.
  void guard(int64_t number, FunctionRef<void()> task);
  void rethrow() const;

 private:
  StopRelay stop_;
  std::atomic<int64_t> number_ = INT64_MAX;
  std::mutex mutex_;
  std::exception_ptr exception_;
};

}  // namespace thaw
