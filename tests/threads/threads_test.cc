// Whatever calls on one model share. `make test-threads` runs these under ThreadSanitizer.

#include <barrier>
#include <set>
#include <thread>

#include "import/text_graph.h"
#include "runtime/thread_pool.h"

namespace thaw::testing {
namespace {

constexpr int kThreads = 4;

void on_threads(FunctionRef<void(int)> work) {
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

Tensor filled(const Shape& shape, float value) {
  Tensor tensor(DType::F32, shape);
  std::ranges::fill(tensor.values<float>(), value);
  return tensor;
}

TEST(Threads, ShareWeightsPlansAndThePoolWhileShapesChange) {
  const std::string window = attr("strides", "list { i: [1, 1, 1, 1] }") + attr("padding", "s: 'VALID'");
  const Model model =
      load(placeholder("x", {1, kUnknown, 18, 16}) + constant("w", "FLOAT", "float_val: 1", {3, 3, 16, 32}) +
               node("conv", "Conv2D", {"x", "w"}, window) + node("y", "Relu", {"conv"}),
           {.device = {.threads = 2}});
  on_threads([&](int thread) {
    EXPECT_EQ(model.inputs().size(), 1);
    EXPECT_EQ(model.outputs().size(), 1);
    EXPECT_EQ(model.describe("conv").dtype, DType::F32);
    // More shapes than there are plans kept.
    for (int call = 0; call < 20; ++call) {
      const int rows = 1 + (call + 5 * thread) % 20;
      const Numbers y = run(model, {{"x", filled({1, rows + 2, 18, 16}, thread)}}, call % 2 ? "y" : "conv");
      EXPECT_EQ(y, Numbers(rows * 16 * 32, 144 * thread));
    }
  });
}

TEST(Threads, SeeAVariableWholeWhileOthersUpdateIt) {
  constexpr int kCalls = 50, kSize = 500;
  const Model model =
      load(placeholder("x", {kSize}) + constant("zeros", "FLOAT", "", {kSize}) +
           node("v", "VariableV2", {}, typed({kSize})) + node("init_all_tables", "Assign", {"v", "zeros"}) +
           node("add", "AssignAdd", {"v", "x"}) + node("y", "Neg", {"v"}));
  on_threads([&](int /*thread*/) {
    for (int call = 0; call < kCalls; ++call) {
      const Numbers y = run(model, {}, "y");
      EXPECT_EQ(y, Numbers(kSize, y[0]));
      EXPECT_LE(y[0], -call);
      model.run({{"x", filled({kSize}, 1)}}, {"add"});
    }
  });
  EXPECT_EQ(run(model, {}, "v"), Numbers(kSize, kThreads * kCalls));
}

TEST(Threads, ShareTablesAndRandomStreams) {
  const std::string types = attr("key_dtype", "type: DT_INT64") + attr("value_dtype", "type: DT_INT64");
  const Model model =
      load(placeholder("key", {}, "INT64") + node("table", "MutableHashTableV2", {}, types) +
           node("insert", "LookupTableInsertV2", {"table", "key", "key"}) +
           constant("none", "INT64", "int64_val: -1") +
           node("find", "LookupTableFindV2", {"table", "key", "none"}) +
           constant("shape", "INT32", "int_val: 4", {1}) +
           node("draw", "RandomUniform", {"shape"}, attr("dtype", "type: DT_FLOAT") + attr("seed", "i: 1")));
  std::set<Numbers> draws[kThreads];
  on_threads([&](int thread) {
    for (int64_t key = thread; key < 200; key += kThreads) {
      model.run({{"key", Tensor::scalar(key)}}, {"insert"});
      EXPECT_EQ(run(model, {{"key", Tensor::scalar(key)}}, "find"), Numbers(1, key));
      draws[thread].insert(run(model, {}, "draw"));
    }
  });
  for (int thread = 1; thread < kThreads; ++thread) draws[0].merge(draws[thread]);
  EXPECT_EQ(draws[0].size(), 200);
}

TEST(Threads, ThePoolRunsEachTaskOnceWhoeverAsks) {
  const runtime::ThreadBudget threads(3);
  on_threads([&](int /*thread*/) {
    for (int job = 0; job < 200; ++job) {
      std::vector<int> runs(job % 17);
      threads.parallel_for(std::ssize(runs), [&](int64_t task, int /*worker*/) { ++runs[task]; });
      EXPECT_EQ(runs, std::vector<int>(runs.size(), 1));
      if (job % 50 == 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(3));  // The workers fall asleep.
    }
  });
}

}  // namespace
}  // namespace thaw::testing
