// Work that is shared among threads or updated in place must stay stoppable, repeatable and in place.

#include <atomic>
#include <thread>

#include "backends/cpu/device.h"
#include "base/parallel.h"
#include "base/stop.h"
#include "cpu/parity.h"
#include "ir/composites.h"
#include "support/errors.h"

namespace thaw::cpu {
namespace {

using namespace ir;

// The caller takes the second half, and another thread the first.
constexpr auto kInHalves = [](int64_t count, double /*cycles*/, ThreadLoan::Task task) {
  if (count == 1) return task(0, count);
  const std::jthread helper([&] { task(0, count / 2); });
  task(count / 2, count);
};

TEST(Sharing, HelpersStopWithTheirCaller) {
  const ThreadLoan::Loop loop = kInHalves;
  const ThreadLoan loan(loop);
  const auto endless = [] {
    for_each_range(2, 1, [](int64_t, int64_t) {
      for (;;) poll_stop();
    });
  };
  EXPECT_ERROR(run_stoppably({.timeout_seconds = 0.01}, endless), "timeout");
  const auto on_caller = [caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return true;
  };
  EXPECT_ERROR(run_stoppably({.cancelled = on_caller}, endless), "cancelled");
  EXPECT_THROW(
      run_stoppably({.cancelled = []() -> bool { throw std::domain_error("interrupted"); }}, endless),
      std::domain_error);
}

TEST(Sharing, AnInnerLoopIsCutAlikeOnEveryThread) {
  const ThreadLoan::Loop loop = kInHalves;
  const ThreadLoan loan(loop);
  const auto inner_ranges = [](int64_t count) {
    std::vector<std::atomic<int>> ranges(count);
    for_each_range(count, 1,
                   [&](int64_t i, int64_t) { for_each_range(8, 1, [&](int64_t, int64_t) { ++ranges[i]; }); });
    return std::vector<int>(ranges.begin(), ranges.end());
  };
  EXPECT_EQ(inner_ranges(2), (std::vector{1, 1}));
  EXPECT_EQ(inner_ranges(1), std::vector{2});
}

TEST(Sharing, ALongAttentionCanBeStopped) {
  const std::vector<Tensor> arguments = {Draw(0).floats({50000, 1})};
  const auto device = make_device(2);
  const auto plan = device->compile(trace_for(arguments, [](const Values& v) {
    return Values{matmul(softmax(matmul(v[0], v[0], {false, true})), v[0])};
  }));
  EXPECT_ERROR(run_stoppably({.timeout_seconds = 0.02}, [&] { plan->run(arguments, nullptr); }), "timeout");
}

TEST_P(Parity, ASwapOfRowsReadsThemBeforeItWrites) {
  expect_parity({Draw(0).floats({100, 4}), Tensor::of<int64_t>({2, 1}, {3, 7})}, [](const Values& v) {
    const Value x = -v[0];
    return Values{scatter(x, v[1], gather(x, flatten(reverse(v[1], 0))))};
  });
  // Together they could not work in place.
  EXPECT_FALSE(ran("gather and scatter"));
}

TEST(Sharing, AScatterIntoAnUnknownSizeIsInPlace) {
  std::vector<const std::byte*> places;
  const Host note_place{"note", [](std::span<const Type>) { return std::vector<Type>(); },
                        [&](std::span<const Tensor> in) {
                          places.push_back(in[0].bytes());
                          return std::vector<Tensor>();
                        },
                        Host::Effect::Writes};
  const std::vector<Tensor> arguments = {Draw(0).floats({20000})};
  const auto device = make_device(2);
  const auto plan = device->compile(trace_for(arguments, [&](const Values& v) {
    const Value x = gather_nd(v[0], non_zero(v[0] > -2));
    emit(note_place, {x});
    return emit(note_place, {scatter(x, indices({3}), scalar(DType::F32, 1))});
  }));
  plan->run(arguments, nullptr);
  ASSERT_EQ(places.size(), 2);
  EXPECT_EQ(places[0], places[1]);
}

}  // namespace
}  // namespace thaw::cpu
