#pragma once

// Joining clients' queries into one run. It is done only where the session proves that rows are independent,
// and only for queries whose other sizes agree: padding would let one client's length change another's
// answer.

#include <condition_variable>
#include <list>
#include <thread>

#include "tools/serve/metrics.h"
#include "tools/serve/task.h"

namespace thaw::serve {

class Batcher {
 public:
  Batcher(int threads, Metrics& metrics);

  // Returns false if the task must run alone. Throws if the queue is full.
  bool submit(const Task& task);

 private:
  struct Member {
    Task task;
    int64_t rows;
    Clock::time_point arrival;
  };

  struct Batch {
    std::string likeness;  // All that its queries must have in common, besides the signature.
    std::vector<std::string> row_inputs;
    std::vector<Member> members;
    int64_t rows = 0;
    Clock::time_point due;
    bool is_full = false;
  };

  struct Queue {
    std::list<Batch> waiting;
    std::multiset<std::string> running;  // Their likenesses.
  };

  using Place = std::pair<Queue*, std::list<Batch>::iterator>;

  static std::optional<Batch> batch_of_one(const Task& task);
  static std::vector<NamedTensors> run_together(const Batch& batch);
  void announce();
  Place next_batch();
  void run(const Batch& batch);
  void work(const std::stop_token& stop);

  Metrics& metrics_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<const Signature*, Queue> queues_;
  uint64_t changes_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace thaw::serve
