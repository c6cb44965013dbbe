#pragma once

// Threads that take requests off the network's, which must never wait for a model.

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

namespace thaw::serve {

class Workers {
 public:
  explicit Workers(int count);

  // Tasks start in order, and must not throw.
  void submit(std::function<void()> task);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace thaw::serve
