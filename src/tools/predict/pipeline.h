#pragma once

// Takes a stream of items through stages, on several threads. Each thread takes an item all the way, so no
// more items are alive than there are threads, and none changes cores.

#include <atomic>
#include <condition_variable>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "runtime/thread_pool.h"

namespace thaw::predict {

template <class Item>
class Pipeline {
 public:
  // `source` fills in the next item, or returns false at the end.
  explicit Pipeline(std::function<bool(Item&)> source) {
    then_in_order([source = std::move(source)](Item& item) {
      if (!source(item)) throw End();
    });
  }

  void then(std::function<void(Item&)> work) { stages_.push_back({std::move(work), false}); }

  // One item at a time.
  void then_in_order(std::function<void(Item&)> work) { stages_.push_back({std::move(work), true}); }

  // If stages throw, the error is that of the first such item.
  void run(int threads) {
    {
      std::vector<std::jthread> helpers;
      for (int i = 1; i < threads; ++i) helpers.emplace_back([this] { work(); });
      work();
    }
    try {
      failure_.rethrow();
    } catch (const End&) {
      return;
    }
  }

 private:
  // The end stops later items as a failure does.
  struct End {};

  struct Stage {
    std::function<void(Item&)> work;
    bool is_in_order;
    int64_t turn = 0;
  };

  void work() {
    for (bool is_alive = true; is_alive;) {
      const int64_t number = next_++;
      Item item;
      // An item that has failed still takes its turns, so that none waits for it.
      for (Stage& stage : stages_) {
        if (stage.is_in_order) wait_for_turn(stage, number);
        if (std::exchange(is_alive, false)) {
          failure_.guard(number, [&] {
            const runtime::BusyThread busy;
            stage.work(item);
            is_alive = true;
          });
        }
        if (stage.is_in_order) end_turn(stage);
      }
    }
  }

  void wait_for_turn(const Stage& stage, int64_t number) {
    std::unique_lock lock(mutex_);
    turn_ended_.wait(lock, [&] { return stage.turn == number; });
  }

  void end_turn(Stage& stage) {
    const std::lock_guard lock(mutex_);
    ++stage.turn;
    turn_ended_.notify_all();
  }

  std::vector<Stage> stages_;
  std::atomic<int64_t> next_ = 0;
  FirstFailure failure_;
  std::mutex mutex_;
  std::condition_variable turn_ended_;
};

}  // namespace thaw::predict
