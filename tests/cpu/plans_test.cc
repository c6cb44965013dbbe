// Whole plans: fusion, placement and control flow, where a fault shows only in some arrangement of nodes.

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "backends/cpu/device.h"
#include "cpu/parity.h"
#include "reference/interpreter.h"
#include "runtime/arena.h"
#include "support/errors.h"

namespace thaw::cpu {
namespace {

using namespace ir;

// Grows a network from a pool of images of one height and width. Regions draw from their own seeds, since the
// tracer may build them more than once.
class RandomNetwork {
 public:
  RandomNetwork(int seed, Values pool, Value flag, int depth)
      : draw_(seed), pool_(std::move(pool)), flag_(flag), depth_(depth) {}

  Values grow(int nodes, int results) {
    for (int i = 0; i < nodes; ++i) pool_.push_back(next());
    Values chosen = {pool_.back()};
    while (std::ssize(chosen) < results) chosen.push_back(any());
    return chosen;
  }

  Value shaped_like(Value model, Value x) {
    return x.shape() == model.shape() ? x : convolve(draw_, x, 1, model.dim(3));
  }

 private:
  Value any() {
    return pool_[pool_.size() - 1 -
                 draw_.between(0, std::min<int64_t>(std::ssize(pool_) - 1, draw_.one_of({1, 6})))];
  }

  Values region(int seed, const Values& extra, const Values& models) const {
    Values pool = pool_;
    pool.insert(pool.end(), extra.begin(), extra.end());
    RandomNetwork inner(seed, pool, flag_, depth_ + 1);
    Values results = inner.grow(seed % 5, static_cast<int>(models.size()));
    for (size_t i = 0; i < models.size(); ++i) results[i] = inner.shaped_like(models[i], results[i]);
    return results;
  }

  Value next() {
    const Value x = any();
    const int seed = static_cast<int>(draw_.between(0, 1 << 20));
    switch (draw_.between(0, depth_ < 2 ? 12 : 10)) {
      case 0:
      case 1: return convolve(draw_, x, draw_.one_of({1, 3}), draw_.one_of({3, 8, 8, 20}));
      case 2: return convolve(draw_, x, 3, x.dim(3), 1, x.dim(3));
      case 3: return x + shaped_like(x, any());
      case 4: return maximum(x * draw_.weights({x.dim(3)}) + draw_.weights({x.dim(3)}), -0.5);
      case 5: return tanh(x) * shaped_like(x, any());
      case 6: return x.dim(3) < 40 ? concat({x, any(), convolve(draw_, x, 1, 5)}, 3) : tanh(x);
      case 7: return reshape(sigmoid(flatten(x)), shape_of(x));
      case 8: return unary(UnaryFn::Sin, x);
      case 9:
        return apply(UpdateSlice{{1, 1, 1, 1}},
                     {x, slice_axis(shaped_like(x, any()), 0, index(1), index(1)), indices({0, 0, 0, 0})});
      case 10: return x - reduce(ReduceFn::Mean, x, {1, 2}, true);
      case 11: return branch(seed, {x, any()});
      default: return loop(seed, {x, shaped_like(x, any()), any()});
    }
  }

  Value branch(int seed, const Values& models) {
    const Values results = if_else(
        seed % 2 ? flag_ : ~flag_, [&] { return region(seed, {}, models); },
        [&] { return region(seed + 1, {}, models); });
    pool_.push_back(results[0]);
    return results[1];
  }

  Value loop(int seed, const Values& models) {
    Values initial = models;
    initial.push_back(where(flag_, index(0), index(1)));
    const Values results = while_loop(
        initial, [&](const Values& v) { return v[3] < seed % 4; },
        [&](const Values& v) {
          Values updated =
              seed % 3 ? region(seed, {v[0], v[1], v[2]}, models) : Values{v[1], v[0], tanh(v[2])};
          updated.push_back(v[3] + 1);
          return updated;
        });
    pool_.insert(pool_.end(), {results[0], results[1]});
    return results[2];
  }

  Draw draw_;
  Values pool_;
  Value flag_;
  int depth_;
};

TEST_P(Parity, RandomNetworks) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    expect_parity({Draw(seed).floats({2, 4, 5, 8}), Tensor::scalar(seed % 2 == 0)},
                  [&](const Values& v) { return RandomNetwork(seed, {v[0]}, v[1], 0).grow(14, 3); },
                  {0, 1e-4});
  }
  EXPECT_TRUE(ran("made in place") && ran("affine") && ran("loop") && ran("branch"));
}

// Branches, loops and steps that work in place may all take over the memory of the state.
TEST_P(Parity, RandomIterations) {
  const auto device = make_device(1);
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    std::vector<Tensor> state(4, Tensor::scalar(seed % 2 == 0));
    for (int part = 0; part < 3; ++part) state[part] = draw.floats({2, 4, 5, 8});
    const GraphPtr graph = trace_for(state, [&](const Values& v) {
      RandomNetwork network(seed, {v[0], v[1], v[2]}, v[3], 0);
      Values next = network.grow(1 + seed % 6, 3);
      for (Value& part : next) part = network.shaped_like(v[0], part);
      next.push_back(~v[3]);
      return next;
    });
    const auto iteration = device->compile_stateful(graph, state);
    for (int step = 0; step < 3; ++step) {
      state = reference::run(*graph, state);
      iteration->step({}, nullptr);
      for (size_t part = 0; part < state.size(); ++part)
        ASSERT_TRUE(close(iteration->read(part), state[part], {0, 1e-4})) << step << to_string(*graph);
    }
  }
}

TEST_P(Parity, ShapesThatDependOnData) {
  Draw draw(1);
  for (int64_t rows : {0, 1, 7}) {
    expect_parity({draw.floats({9, 6, 6, 8}), Tensor::scalar(rows)}, [&](const Values& v) {
      const Value y = maximum(convolve(draw, slice_axis(v[0], 0, index(0), v[1]), 3, 16), 0);
      return Values{y, matmul(reduce(ReduceFn::Sum, y, {1, 2}), draw.weights({16, 4}))};
    });
  }
  EXPECT_TRUE(ran("planned on demand"));
}

TEST_P(Parity, AGatherJoinsAScatterWhoseSizeDependsOnData) {
  Draw draw(1);
  for (const int64_t count : {3, 900}) {
    Tensor ids(DType::I64, {count});
    for (int64_t& id : ids.values<int64_t>()) id = draw.between(0, 19);
    expect_parity({draw.floats({20, 32}), ids}, [](const Values& v) {
      const Value rows = gather(v[0], reverse(v[1], 0));
      const Value totals = zeros(DType::F32, make_shape({reduce_all(ReduceFn::Max, v[1]) + 1, index(32)}));
      return Values{scatter(totals, expand_dims(v[1], 1), rows, {BinaryFn::Add})};
    });
  }
  EXPECT_TRUE(ran("planned on demand"));
  EXPECT_FALSE(ran("gather"));
}

class SharedPlan : public testing::Test {
 protected:
  bool gives_first_answer() const {
    const Tensor again = plan->run(arguments, nullptr)[0];
    return std::memcmp(again.bytes(), first.bytes(), first.byte_size()) == 0;
  }

  Draw draw{1};
  std::vector<Tensor> arguments = {draw.floats({1, 24, 24, 16})};
  std::shared_ptr<runtime::Device> device = make_device(2);
  std::unique_ptr<runtime::Plan> plan = device->compile(trace_for(arguments, [&](const Values& v) {
    return Values{convolve(draw, convolve(draw, v[0], 3, 32), 1, 32)};
  }));
  Tensor first = plan->run(arguments, nullptr)[0];
};

TEST_F(SharedPlan, GivesEveryThreadTheSameBits) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 25; ++call) EXPECT_TRUE(gives_first_answer());
    });
  }
}

TEST_F(SharedPlan, RunsAfterAFork) {
  const pid_t child = fork();
  if (child == 0) _exit(gives_first_answer() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Memory, AnIterationThatCannotFitIsRefused) {
  const std::vector<Tensor> state = {Tensor::scalar(1.0F)};
  const GraphPtr graph = trace_for(state, [](const Values& v) {
    return Values{reduce_all(ReduceFn::Sum, broadcast(v[0], indices({int64_t{1} << 44})))};
  });
  EXPECT_ERROR(make_device(1)->compile_stateful(graph, state), "try a smaller batch");
}

TEST(Memory, RecyclesALargeResultOnlyOnceItIsDropped) {
  const Shape shape = {40 << 20};
  Tensor first = Tensor::zeros(DType::U8, shape);
  const std::byte* const address = first.bytes();
  const Tensor second(DType::U8, shape);
  EXPECT_NE(second.bytes(), address);
  first = {};
  EXPECT_EQ(Tensor(DType::U8, shape).bytes(), address);
}

TEST(Arena, KeepsLiveBuffersApartAndReusesDeadOnes) {
  Draw draw(1);
  std::vector<runtime::Lifetime> buffers;
  size_t total = 0;
  for (int step = 0; step < 300; ++step) {
    buffers.push_back(
        {static_cast<size_t>(draw.between(0, 5000)), step, step + static_cast<int>(draw.between(0, 9))});
    total += buffers.back().bytes;
  }
  const auto [offsets, bytes] = runtime::plan_arena(buffers);
  EXPECT_LT(bytes, total / 10);
  for (size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_LE(offsets[i] + buffers[i].bytes, bytes);
    for (size_t j = i + 1; j < buffers.size() && buffers[j].first <= buffers[i].last; ++j) {
      EXPECT_TRUE(offsets[i] + buffers[i].bytes <= offsets[j] || offsets[j] + buffers[j].bytes <= offsets[i]);
    }
  }
}

}  // namespace
}  // namespace thaw::cpu
