#include "base/stop.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <exception>
#include <limits>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/stop_relay.h"

namespace thaw {

struct StopWatch {
  const StopCondition& condition;
  double deadline;
  double next_question;
  std::thread::id asker = std::this_thread::get_id();
  std::exception_ptr answer = nullptr;  // What a question ended in, once `has_answer` is set.
  std::atomic<bool> has_answer = false;
};

namespace {

// Python's callback takes the interpreter's lock.
constexpr double kSecondsBetweenQuestions = 0.005;

struct Stop {
  bool timed_out;
};

thread_local StopWatch* t_watch = nullptr;

void run_watched(StopWatch* watch, FunctionRef<void()> work) {
  struct Restore {
    StopWatch* previous;
    ~Restore() { t_watch = previous; }
  } const restore{std::exchange(t_watch, watch)};
  work();
}

double seconds_on(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

void run_stoppably(const StopCondition& condition, FunctionRef<void()> work) {
  const double timeout = condition.timeout_seconds;
  if (timeout == 0 && !condition.cancelled) return work();
  if (!(timeout >= 0)) fail("a timeout cannot be {} seconds", timeout);

  const double start = seconds_on(CLOCK_MONOTONIC);
  StopWatch watch{condition, timeout > 0 ? start + timeout : std::numeric_limits<double>::infinity(),
                  start + kSecondsBetweenQuestions};
  try {
    run_watched(&watch, work);
  } catch (const Stop& stop) {
    throw Error(Error::Kind::Stopped, stop.timed_out
                                          ? fmt::format("stopped at the timeout of {} seconds", timeout)
                                          : "stopped, because the call was cancelled");
  }
}

void poll_stop() {
  StopWatch* const watch = t_watch;
  if (!watch) return;
  // This clock lags by up to a tick, so it is never early.
  const double now = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (now >= watch->deadline) throw Stop{true};
  if (watch->has_answer) std::rethrow_exception(watch->answer);
  if (std::this_thread::get_id() != watch->asker) return;
  if (now < watch->next_question || !watch->condition.cancelled) return;
  try {
    if (watch->condition.cancelled()) throw Stop{false};
  } catch (...) {
    watch->answer = std::current_exception();
    watch->has_answer = true;
    throw;
  }
  // Counted from the answer, so that a slow one cannot starve the work.
  watch->next_question = seconds_on(CLOCK_MONOTONIC) + kSecondsBetweenQuestions;
}

StopRelay::StopRelay() : watch_(t_watch) {}

void StopRelay::run(FunctionRef<void()> task) const { run_watched(watch_, task); }

std::unique_lock<std::timed_mutex> lock_stoppably(std::timed_mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  // The system clock, because ThreadSanitizer does not know the call that waits on the steady one.
  while (!lock && !lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(5)))
    poll_stop();
  return lock;
}

}  // namespace thaw
