#include "base/stop.h"

#include <chrono>
#include <ctime>
#include <limits>
#include <utility>

#include "base/error.h"

namespace thaw {
namespace {

// Python's callback takes the interpreter's lock.
constexpr double kSecondsBetweenQuestions = 0.005;

struct Stop {
  bool timed_out;
};

struct Watch {
  const StopCondition& condition;
  double deadline;
  double next_question;
};

thread_local Watch* t_watch = nullptr;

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
  Watch watch{condition, timeout > 0 ? start + timeout : std::numeric_limits<double>::infinity(),
              start + kSecondsBetweenQuestions};
  struct Restore {
    Watch* previous;
    ~Restore() { t_watch = previous; }
  } const restore{std::exchange(t_watch, &watch)};
  try {
    work();
  } catch (const Stop& stop) {
    throw Error(Error::Kind::Stopped, stop.timed_out
                                          ? fmt::format("stopped at the timeout of {} seconds", timeout)
                                          : "stopped, because the call was cancelled");
  }
}

void poll_stop() {
  Watch* const watch = t_watch;
  if (!watch) return;
  // This clock lags by up to a tick, so it is never early.
  const double now = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (now >= watch->deadline) throw Stop{true};
  if (now < watch->next_question || !watch->condition.cancelled) return;
  if (watch->condition.cancelled()) throw Stop{false};
  // Counted from the answer, so that a slow one cannot starve the work.
  watch->next_question = seconds_on(CLOCK_MONOTONIC) + kSecondsBetweenQuestions;
}

std::unique_lock<std::timed_mutex> lock_stoppably(std::timed_mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  // The system clock, because ThreadSanitizer does not know the call that waits on the steady one.
  while (!lock && !lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(5)))
    poll_stop();
  return lock;
}

}  // namespace thaw
