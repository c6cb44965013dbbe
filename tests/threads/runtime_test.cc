// The process's pool of threads, its arenas, and plans that compile while others run.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <barrier>
#include <filesystem>
#include <future>
#include <set>
#include <thread>

#include "base/cached_block.h"
#include "base/processor.h"
#include "ir/build.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"

namespace thaw::runtime {
namespace {

using namespace std::chrono_literals;

// Each task waits a while for the others, so that every thread on offer takes part.
size_t threads_used(const ThreadBudget& budget) {
  std::mutex mutex;
  std::set<std::thread::id> used;
  budget.parallel_for(50, [&](int64_t, int) {
    std::this_thread::sleep_for(2ms);
    const std::lock_guard lock(mutex);
    used.insert(std::this_thread::get_id());
  });
  return used.size();
}

TEST(Pool, DividesTheCoresAmongTheBusyThreads) {
  const int cores = 2 * available_threads();
  const ThreadBudget all(cores);
  EXPECT_GT(threads_used(all), 1);
  EXPECT_LE(threads_used(ThreadBudget(2)), 2);

  std::barrier meeting(2);
  const std::jthread other([&] {
    const BusyThread busy;
    meeting.arrive_and_wait();
    meeting.arrive_and_wait();
  });
  meeting.arrive_and_wait();
  EXPECT_LE(threads_used(all), cores / 2);
  meeting.arrive_and_wait();
}

TEST(Pool, ServesAnyNumberOfBudgetsWithTheSameWorkers) {
  const auto thread_count = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const std::vector<ThreadBudget> budgets(200, ThreadBudget(2));
  const auto before = thread_count();
  for (const ThreadBudget& budget : budgets) budget.parallel_for(2, [](int64_t, int) {});
  EXPECT_LT(thread_count(), before + std::max(2, available_threads()));
}

TEST(Arenas, AreReusedAndThenGoBackToTheSystem) {
  constexpr size_t kBurst = size_t{1} << 28;
  const auto address_of = [](size_t bytes) { return CachedBlock(bytes, CachedBlock::Use::Arena).data(); };
  std::byte* const burst = address_of(kBurst);
  EXPECT_EQ(address_of(kBurst - 1000), burst);
  const auto is_mapped = [&] { return msync(burst + kBurst / 2, 1, MS_ASYNC) == 0; };
  for (int tenths = 0; tenths < 600 && is_mapped(); ++tenths) {
    address_of(1000);  // Small calls go on meanwhile.
    std::this_thread::sleep_for(100ms);
  }
  EXPECT_FALSE(is_mapped());
}

class WatchedDevice final : public Device {
 public:
  std::unique_ptr<Plan> compile(ir::GraphPtr graph) override {
    ++compiles;
    before_compile();
    return make_reference_device()->compile(std::move(graph));
  }

  std::atomic<int> compiles = 0;
  std::function<void()> before_compile = [] {};
};

struct Plans : ::testing::Test {
  int64_t run(int64_t size) const {
    return program.run(std::vector{Tensor::zeros(DType::F32, {size})})[0].size();
  }

  WatchedDevice device;
  const Program program{ir::trace(std::vector<ir::Type>{{DType::F32, {kUnknown}}}, {},
                                  [](const ir::Values& x) { return ir::Values{-x[0]}; }),
                        device,
                        {}};
};

TEST_F(Plans, CompileOnceAndHoldUpNoWarmCall) {
  run(1);
  std::promise<void> has_started, may_finish;
  device.before_compile = [&] {
    has_started.set_value();
    may_finish.get_future().wait();
  };
  auto first = std::async(std::launch::async, [&] { return run(2); });
  auto second = std::async(std::launch::async, [&] { return run(2); });
  has_started.get_future().wait();
  EXPECT_EQ(run(1), 1);
  may_finish.set_value();
  EXPECT_EQ(first.get() + second.get(), 4);
  EXPECT_EQ(device.compiles, 2);
}

TEST_F(Plans, AreKeptByTheirBytesAndNotTheirNumber) {
  for (int call = 0; call < 600; ++call) run(call % 300);
  EXPECT_EQ(device.compiles, 300);

  constexpr int kTooMany = 12000;
  for (int size = 300; size < kTooMany; ++size) run(size);
  run(kTooMany - 1);
  EXPECT_EQ(device.compiles, kTooMany);
  run(0);
  EXPECT_EQ(device.compiles, kTooMany + 1);
}

}  // namespace
}  // namespace thaw::runtime
