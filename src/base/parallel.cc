#include "base/parallel.h"

#include <utility>

namespace thaw {
namespace {

thread_local const ThreadLoan::Loop* t_loop = nullptr;

}  // namespace

void for_each_range(int64_t count, double cycles_per_item, FunctionRef<void(int64_t, int64_t)> visit) {
  if (count <= 0) return;
  if (!t_loop) return visit(0, count);
  FirstFailure failure;
  (*t_loop)(count, static_cast<double>(count) * cycles_per_item, [&](int64_t first, int64_t end) {
    // How an inner loop is cut, and so its rounding, must not depend on the thread that takes this range.
    const ThreadLoan::Loop* const loop = std::exchange(t_loop, end - first == count ? t_loop : nullptr);
    failure.guard(first, [&] { visit(first, end); });
    t_loop = loop;
  });
  failure.rethrow();
}

ThreadLoan::ThreadLoan(const Loop& loop) : previous_(std::exchange(t_loop, &loop)) {}
ThreadLoan::~ThreadLoan() { t_loop = previous_; }

void FirstFailure::guard(int64_t number, FunctionRef<void()> task) {
  if (number > number_.load(std::memory_order_relaxed)) return;
  try {
    stop_.run(task);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (number > number_) return;
    number_ = number;
    exception_ = std::current_exception();
  }
}

void FirstFailure::rethrow() const {
  if (exception_) std::rethrow_exception(exception_);
}

}  // namespace thaw
