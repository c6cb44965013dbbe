// A worker belongs to no model and no call. For each loop, the caller offers a seat to some idle workers by
// writing to their mailboxes, and starts on the tasks itself. When none is left, it withdraws the offers that
// were not taken up, so a worker that is asleep or descheduled delays nobody. Nothing here takes a lock, and
// a loop touches only the workers that it uses.

#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "base/processor.h"

namespace thaw::runtime {
namespace {

// Waking a sleeper takes tens of microseconds, more than many layers do. This bridges a run's serial steps
// and the gap between calls in a loop, yet an idle process uses no CPU.
constexpr auto kSpinTime = std::chrono::milliseconds(1);

// Workers that give way do so only after this, which bridges most serial steps.
constexpr auto kGreedyTime = std::chrono::microseconds(30);
constinit std::atomic<bool> workers_give_way = false;

// If every worker looked at every seat, a loop would cost the square of their number. The caller does.
constexpr int kWorkersPatience = 3;

// One thread's part in a loop.
struct alignas(kCacheLine) Seat {
  // Runs the tasks of this seat, and then those of the next ones, until so many in a row have none left.
  void work(int patience) {
    for (int turn = 0, finished = 0; turn < seat_count && finished <= patience; ++turn, ++finished) {
      Seat& seat = seats[(index + turn) % seat_count];
      // Most seats are finished by now, and all threads can read a line at once where only one can write it.
      while (seat.next.load(std::memory_order_relaxed) < seat.end) {
        const int64_t number = seat.next.fetch_add(1, std::memory_order_relaxed);
        if (number < seat.end) (*task)(number, index);
        finished = 0;
      }
    }
  }

  std::atomic<int64_t> next;
  int64_t end;
  const ThreadBudget::Task* task;
  Seat* seats;
  int seat_count;
  int index;
  int worker;  // The last to be offered it, whose cache is likely to hold its data.
  std::atomic<bool> is_occupied;
};

thread_local int t_busy_depth = 0;
thread_local bool t_is_in_task = false;

class alignas(kCacheLine) Worker {
 public:
  // Returns false if the system allows no more threads.
  bool start() {
    const auto serve = [](void* worker) -> void* { static_cast<Worker*>(worker)->serve(); };
    if (pthread_create(&thread_, nullptr, serve, this) != 0) return false;
    pthread_detach(thread_);
    mailbox_ = kAsleep;
    return true;
  }

  bool offer(Seat& seat, int callers_processor) {
    uintptr_t state = mailbox_.load(std::memory_order_relaxed);
    if ((state != kSpinning && state != kAsleep) || !mailbox_.compare_exchange_strong(state, letter(seat)))
      return false;
    if (state == kAsleep || processor_.load(std::memory_order_relaxed) == callers_processor)
      keep_off(callers_processor);
    if (state == kAsleep) {
      ++wake_ups_;
      wake_ups_.notify_one();
    }
    return true;
  }

  // Returns once the worker will not touch the seat again.
  void dismiss(Seat& seat) {
    if (uintptr_t offered = letter(seat); mailbox_.load(std::memory_order_relaxed) == offered &&
                                          mailbox_.compare_exchange_strong(offered, kSpinning))
      return;
    for (int spins = 0; seat.is_occupied.load(std::memory_order_acquire); ++spins)
      spins < 100'000 ? relax() : std::this_thread::yield();
  }

 private:
  // What the mailbox holds, if not the address of a seat.
  enum : uint8_t { kUnavailable, kSpinning, kAsleep };

  static uintptr_t letter(Seat& seat) { return reinterpret_cast<uintptr_t>(&seat); }

  // Linux often wakes a thread on its waker's processor, and can take a second to part two that spin.
  void keep_off(int processor) {
    cpu_set_t others;
    if (avoided_.exchange(processor + 1, std::memory_order_relaxed) == processor + 1) return;
    if (sched_getaffinity(0, sizeof others, &others) != 0) return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(processor, &others);
    pthread_setaffinity_np(thread_, sizeof others, &others);
  }

  Seat& await_seat(uint32_t& wake_ups) {
    const auto clock = std::chrono::steady_clock::now;
    processor_.store(sched_getcpu(), std::memory_order_relaxed);
    auto idle_since = clock();
    for (int spins = 1;; ++spins) {
      uintptr_t state = mailbox_.load(std::memory_order_relaxed);
      if (state > kAsleep && mailbox_.compare_exchange_strong(state, kUnavailable))
        return *reinterpret_cast<Seat*>(state);  // NOLINT(performance-no-int-to-ptr)
      relax();
      if (spins % 256 != 0 || state != kSpinning) continue;
      const auto idle_time = clock() - idle_since;
      if (idle_time > kSpinTime && mailbox_.compare_exchange_strong(state, kAsleep)) {
        wake_ups_.wait(wake_ups++);
        idle_since = clock();
      } else if (idle_time > kGreedyTime && workers_give_way.load(std::memory_order_relaxed)) {
        std::this_thread::yield();
      }
    }
  }

  [[noreturn]] void serve() {
    const FlushSubnormals flush;
    t_is_in_task = true;
    uint32_t wake_ups = 0;
    for (wake_ups_.wait(wake_ups++);;) {
      Seat& seat = await_seat(wake_ups);
      seat.work(kWorkersPatience);
      mailbox_.store(kSpinning, std::memory_order_release);
      seat.is_occupied.store(false, std::memory_order_release);
    }
  }

  // All zero before the start, so that the pool takes no room in the program.
  std::atomic<uintptr_t> mailbox_ = kUnavailable;
  std::atomic<uint32_t> wake_ups_ = 0;
  std::atomic<int> processor_ = 0;
  std::atomic<int> avoided_ = 0;  // One more than the processor.
  pthread_t thread_ = {};
};

// Workers start when they are first needed, and never end.
struct Pool {
  // Offers the seat to the worker that had it last, or else to the next that is idle or can be started.
  bool fill(Seat& seat, int most_workers, int callers_processor) {
    for (int turn = 0; turn < most_workers; ++turn) {
      const int number = (seat.worker + turn) % most_workers;
      const bool exists =
          is_started[number].load(std::memory_order_relaxed) || is_started[number].exchange(true);
      if ((exists || workers[number].start()) && workers[number].offer(seat, callers_processor)) {
        if (seat.worker != number) seat.worker = number;  // The worker is using that line.
        return true;
      }
    }
    return false;
  }

  Worker workers[kMaxThreads];
  std::atomic<bool> is_started[kMaxThreads];
  alignas(kCacheLine) std::atomic<int> busy_threads;
};

constinit Pool pool;

// Threads do not survive a fork.
void empty_pool_in_child() {
  for (int number = 0; number < kMaxThreads; ++number) {
    if (pool.is_started[number].exchange(false)) std::construct_at(&pool.workers[number]);
  }
  pool.busy_threads = t_busy_depth > 0;
}

// They outlast the loop, to remember their workers.
Seat* own_seats(int count) {
  thread_local std::vector<Seat> seats;
  if (std::ssize(seats) < count) {
    seats = std::vector<Seat>(count);
    for (int index = 1; index < count; ++index) seats[index].worker = index - 1;
  }
  return seats.data();
}

}  // namespace

void make_idle_workers_give_way() { workers_give_way = true; }

BusyThread::BusyThread() {
  if (t_busy_depth++ == 0) pool.busy_threads.fetch_add(1, std::memory_order_relaxed);
}

BusyThread::~BusyThread() {
  if (--t_busy_depth == 0) pool.busy_threads.fetch_sub(1, std::memory_order_relaxed);
}

ThreadBudget::ThreadBudget(int size)
    : cores_(std::max(size, available_threads())), size_(size > 0 ? size : cores_) {
  if (size > kMaxThreads) fail("{} threads are more than the limit of {}", size, kMaxThreads);
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, empty_pool_in_child);
}

void ThreadBudget::parallel_for(int64_t count, Task task) const {
  const auto run_alone = [&] {
    for (int64_t number = 0; number < count; ++number) task(number, 0);
  };
  if (count <= 1 || size_ == 1 || t_is_in_task) return run_alone();
  const BusyThread busy;
  const int fair_share = cores_ / pool.busy_threads.load(std::memory_order_relaxed);
  const auto seat_count = static_cast<int>(std::min<int64_t>({count, size_, fair_share}));
  if (seat_count <= 1) return run_alone();

  Seat* const seats = own_seats(seat_count);
  for (int index = 0; index < seat_count; ++index) {
    Seat& seat = seats[index];
    seat.next.store(first_task(count, index, seat_count), std::memory_order_relaxed);
    seat.end = first_task(count, index + 1, seat_count);
    seat.task = &task;
    seat.seats = seats;
    seat.seat_count = seat_count;
    seat.index = index;
    seat.is_occupied.store(true, std::memory_order_relaxed);
  }
  int filled = 1;
  for (const int processor = sched_getcpu();
       filled < seat_count && pool.fill(seats[filled], cores_ - 1, processor);)
    ++filled;

  t_is_in_task = true;
  seats[0].work(seat_count);
  t_is_in_task = false;
  for (int index = 1; index < filled; ++index) pool.workers[seats[index].worker].dismiss(seats[index]);
}

}  // namespace thaw::runtime
