#include "base/team.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/control_groups.h"
#include "base/error.h"
#include "base/memory.h"

namespace thaw {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
void relax() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#else
#error "Thaw runs on x86-64 and AArch64."
#endif

// Each has scratch memory in every call, and an affinity mask has no room for more processors.
constexpr int kMaxThreads = CPU_SETSIZE;

// Waking a sleeper takes tens of microseconds, more than many layers do. This bridges a run's serial steps
// and the gap between calls in a loop, yet an idle model uses no CPU.
constexpr auto kSpinTime = std::chrono::milliseconds(1);

// Threads do not survive a fork, so a crew from before the latest one is abandoned.
int fork_count() {
  static std::atomic<int> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

int available_threads() {
  cpu_set_t allowed;
  const int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : static_cast<int>(std::thread::hardware_concurrency());
  const double paid_for = std::min<double>(processors, processor_quota().value_or(processors));
  return std::clamp(static_cast<int>(paid_for), 1, kMaxThreads);
}

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }

FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

// The caller waits only for workers that joined its job, so one that is asleep or descheduled delays nobody.
class Team::Crew {
 public:
  explicit Crew(int size) : shares_(size), presences_(size) {
    try {
      for (int worker = 1; worker < size; ++worker) threads_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error&) {
      // Where the system allows no more threads, those that did start take over the missing ones' shares.
    }
  }

  ~Crew() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  bool was_forked() const { return forks_ != fork_count(); }

  void run(int64_t count, const Task& task) {
    const auto size = static_cast<int>(shares_.size());
    for (int worker = 0; worker < size; ++worker) {
      shares_[worker].next.store(first_task(count, worker, size), std::memory_order_relaxed);
      shares_[worker].end = first_task(count, worker + 1, size);
    }
    keep_off(sched_getcpu());
    task_ = &task;
    is_open_ = true;
    announce();
    work(0);
    is_open_ = false;
    for (const Presence& presence : presences_) {
      for (int spins = 0; presence.is_inside; ++spins) spins < 100'000 ? relax() : std::this_thread::yield();
    }
  }

 private:
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  // A line for each worker. With one count of them all, each would wait its turn to join and to leave.
  struct alignas(kCacheLine) Presence {
    std::atomic<bool> is_inside = false;
  };

  // Linux often starts or wakes a thread on its waker's processor, and can take a second to part two that
  // spin.
  void keep_off(int processor) {
    cpu_set_t others;
    if (std::exchange(callers_processor_, processor) == processor) return;
    if (sched_getaffinity(0, sizeof others, &others) != 0 || CPU_COUNT(&others) < std::ssize(shares_)) return;
    CPU_CLR(processor, &others);
    for (std::thread& thread : threads_)
      pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
  }

  void announce() {
    ++job_;
    if (sleepers_ > 0) job_.notify_all();
  }

  void work(int worker) {
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(worker + turn) % shares_.size()];
      // Most shares are finished by now, and all workers can read a line at once where only one can write it.
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) (*task_)(task, worker);
      }
    }
  }

  uint32_t await_job(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int spins = 1; job_ == seen; ++spins) {
      relax();
      if (spins % 256 == 0 && std::chrono::steady_clock::now() > deadline) {
        ++sleepers_;
        job_.wait(seen);
        --sleepers_;
      }
    }
    return job_;
  }

  void serve(int worker) {
    const FlushSubnormals flush;
    for (uint32_t job = await_job(0); !stopping_; job = await_job(job)) {
      // Either the worker sees that the job has closed, or the caller sees that the worker is inside.
      presences_[worker].is_inside = true;
      if (is_open_) work(worker);
      presences_[worker].is_inside.store(false, std::memory_order_release);
    }
  }

  std::vector<Share> shares_;
  std::vector<Presence> presences_;
  std::vector<std::thread> threads_;
  const int forks_ = fork_count();
  int callers_processor_ = -1;
  alignas(kCacheLine) const Task* task_ = nullptr;
  std::atomic<uint32_t> job_ = 0;
  std::atomic<bool> is_open_ = false;  // While more workers may join the job.
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
};

Team::Team(int size) : size_(size) {
  if (size > kMaxThreads) fail("{} threads are more than the limit of {}", size, kMaxThreads);
}

Team::~Team() {
  if (crew_ && crew_->was_forked()) std::ignore = crew_.release();
}

void Team::run(int64_t count, Task task) {
  if (count <= 1 || size_ == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(i, 0);
    return;
  }
  if (crew_ && crew_->was_forked()) std::ignore = crew_.release();
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  crew_->run(count, task);
  busy_.store(false, std::memory_order_release);
}

}  // namespace thaw
