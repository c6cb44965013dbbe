// Built twice: for the GPU, without which it skips, and for the emulator.

#include "backends/cuda/device.h"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <thread>

#include "backends/cuda/disk_cache.h"
#include "backends/cuda/lower.h"
#include "backends/cuda/recipe.h"
#include "cuda/cases.h"
#include "cuda/scratch.h"
#include "devices/oracle.h"
#include "reference/interpreter.h"
#include "support/errors.h"

namespace thaw::test {

void PrintTo(const DeviceCase& subject, std::ostream* out) { *out << subject.name; }

namespace {

using V = const ir::Values&;

const DeviceCase& named(const std::vector<DeviceCase>& cases, const std::string& name) {
  return *std::ranges::find(cases, name, &DeviceCase::name);
}

// Calls visit(candidate) for each way of computing each step of the case.
void for_each_candidate(const cuda::Gpu& gpu, Precision precision, const DeviceCase& subject,
                        FunctionRef<void(const cuda::Candidate&)> visit) {
  const ir::GraphPtr graph = cuda::lower(*specialized(subject), precision);
  const cuda::Fusion fusion(*graph, subject.state_size);
  for (const cuda::Group* group : fusion.order()) {
    const cuda::Job job{gpu, precision, subject.state_size > 0, fusion, *group};
    for (const cuda::Candidate& candidate : cuda::candidates_for(job)) visit(candidate);
  }
}

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    static const Scratch cache;
    setenv("XDG_CACHE_HOME", cache.path("").c_str(), 1);
    kIsEmulated ? setenv("THAW_CUDA_ALGORITHM", "", 1) : unsetenv("THAW_CUDA_ALGORITHM");
    try {
      gpu_ = cuda::find_gpu(0);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::Device);
      GTEST_SKIP() << error.what();
    }
    device_ = cuda::open_gpu(0, Precision::Float32);
  }

  Profile profile_of(const DeviceCase& subject) const {
    Profile profile;
    device_->compile(specialized(subject))->run(subject.arguments, &profile);
    return profile;
  }

  static constexpr bool kIsEmulated = THAW_IS_EMULATED;
  cuda::Gpu gpu_;
  std::shared_ptr<runtime::Accelerator> device_;
};

class Graphs : public Cuda, public testing::WithParamInterface<DeviceCase> {};

TEST_P(Graphs, MatchTheInterpreter) {
  const ir::GraphPtr graph = specialized(GetParam());
  for (const auto& node : graph->nodes) EXPECT_EQ(device_->objection(*node), "");
  expect_parity(*device_, GetParam());
}

class Products : public Graphs {
 protected:
  // The emulator is slow, so there one tiling stands for the rest.
  static std::string family_of(const std::string& name) {
    return kIsEmulated ? std::regex_replace(name, std::regex(R"( \d+x\d+x\d+/\d+| in \d+)"), "") : name;
  }

  void try_algorithms(Precision precision, double tolerance) const {
    DeviceCase subject = GetParam();
    subject.tolerance = tolerance;
    const auto device = cuda::open_gpu(0, precision);
    std::set<std::string> families;
    for_each_candidate(gpu_, precision, subject, [&](const cuda::Candidate& candidate) {
      const std::string& name = candidate.name;
      if (cuda::Recipe recipe; !candidate.write(recipe) || !families.insert(family_of(name)).second) return;
      SCOPED_TRACE(name);
      setenv("THAW_CUDA_ALGORITHM", name.c_str(), 1);
      expect_parity(*device, subject);
    });
    EXPECT_FALSE(families.empty());
  }
};

TEST_P(Products, MatchWithEveryAlgorithm) { try_algorithms(Precision::Float32, GetParam().tolerance); }

TEST_P(Products, ComeCloseAtLowerPrecision) {
  try_algorithms(Precision::TensorFloat32, 2e-3);
  try_algorithms(Precision::Float16, 2e-3);
}

std::string name_of_case(const testing::TestParamInfo<DeviceCase>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(Cuda, Graphs, testing::ValuesIn(planner_cases()), name_of_case);
INSTANTIATE_TEST_SUITE_P(Cuda, Products, testing::ValuesIn(product_cases()), name_of_case);

#if THAW_IS_EMULATED
// tests/devices runs these on a GPU.
std::vector<DeviceCase> shared_cases() {
  std::vector<DeviceCase> cases = device_cases();
  std::erase_if(cases, [](const DeviceCase& subject) { return !(subject.takers & kCuda); });
  return cases;
}
INSTANTIATE_TEST_SUITE_P(Shared, Graphs, testing::ValuesIn(shared_cases()), name_of_case);
#else
// This needs the toolkit, but no GPU.
TEST(CudaKernels, CompileForOldAndNewGpus) {
  for (const auto& [architecture, precision] :
       {std::pair(75, Precision::Float32), std::pair(90, Precision::Float16)}) {
    const cuda::Gpu gpu{0, "", "", architecture, 100, size_t{1} << 33, 64 << 10};
    std::set<std::string> templates;
    for (const DeviceCase& subject :
         {named(product_cases(), "wide"), named(planner_cases(), "cnn_training")}) {
      for_each_candidate(gpu, precision, subject, [&](const cuda::Candidate& candidate) {
        cuda::Recipe recipe;
        if (candidate.name.find("cu") != std::string::npos ||
            !templates.insert(candidate.name.substr(0, 4)).second)
          return;
        candidate.write(recipe);
        for (const cuda::Launch& launch : recipe.launches)
          EXPECT_NE(cuda::compile_kernel(launch.source, architecture), "");
      });
    }
    EXPECT_GE(templates.size(), 5);
  }
}

TEST_F(Cuda, LeavesTheCallersThreadAsItWas) {
  const auto get_context = reinterpret_cast<int (*)(void**)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuCtxGetCurrent"));
  std::jthread([&] {
    expect_parity(*cuda::open_gpu(0, Precision::Float32), named(planner_cases(), "cnn_training"));
    expect_parity(*device_, named(planner_cases(), "many_parts"));
    void* context = &context;
    EXPECT_EQ(get_context(&context), 0);
    EXPECT_EQ(context, nullptr);
  });
}
#endif

TEST_F(Cuda, ALayerIsOneStep) { EXPECT_EQ(profile_of(named(product_cases(), "pointwise")).size(), 1); }

TEST_F(Cuda, AnLstmTakesThreeStepsForEachOfItsOwn) {
  EXPECT_LE(profile_of(named(planner_cases(), "lstm")).size(), 3 * 40 + 1);
}

TEST_F(Cuda, TimesCandidatesOnceAndRemembersTheFastest) {
  unsetenv("THAW_CUDA_ALGORITHM");
  const DeviceCase subject{"", kCuda, {numbers({1, 4, 4, 8})}, [](V v) {
                             return ir::Values{convolve(
                                 ir::maximum(convolve(v[0], {3, 3, 8, 8}) + weights({8}), 0), {1, 1, 8, 4})};
                           }};
  expect_parity(*device_, subject);
  const auto last_change = [] {
    fs::file_time_type latest = fs::file_time_type::min();
    for (const auto& entry : fs::directory_iterator(fs::path(getenv("XDG_CACHE_HOME")) / "thaw/cuda"))
      latest = std::max(latest, entry.last_write_time());
    return latest;
  };
  const auto before = last_change();
  expect_parity(*cuda::open_gpu(0, Precision::Float32), subject);
  EXPECT_TRUE(last_change() == before);
}

TEST_F(Cuda, RefusesLoopsThatDependOnDataOrAreLong) {
  const auto objection_to = [&](ir::Value (*limit)(V)) {
    const DeviceCase loop{"", kCpuOnly, {numbers({}), numbers({}, DType::I64)}, [&](V v) {
                            return ir::while_loop(
                                {ir::index(0), v[0]}, [&](V s) { return s[0] < limit(v); },
                                [](V s) { return ir::Values{s[0] + 1, ir::tanh(s[1])}; });
                          }};
    const ir::GraphPtr graph = specialized(loop);
    return device_->objection(*graph->results[1].node);
  };
  EXPECT_EQ(objection_to([](V v) { return v[1]; }), "the number of the loop's iterations depends on data");
  EXPECT_EQ(objection_to([](V) { return ir::index(1'000'000); }), "the loop has more than 2048 iterations");
}

TEST_F(Cuda, CallsMayOverlapAndFail) {
  const DeviceCase subject{"", kCuda, {numbers({50, 8}), numbers({3}, DType::I32)}, [](V v) {
                             return ir::Values{ir::gather(ir::matmul(v[0], weights({8, 8})), v[1])};
                           }};
  const ir::GraphPtr graph = specialized(subject);
  const auto plan = device_->compile(graph);
  const auto call = [&](int own) {
    const std::vector<Tensor> good{subject.arguments[0], Tensor::vector<int32_t>({own, 7, 49 - own})};
    const Tensor expected = reference::run(*graph, good)[0];
    for (int round = 0; round < 10; ++round) {
      const Tensor got =
          (round == 5 ? device_->compile(graph)->run(good, nullptr) : plan->run(good, nullptr))[0];
      for (int i = 0; i < got.size(); ++i) ASSERT_NEAR(got.data<float>()[i], expected.data<float>()[i], 1e-5);
      const std::vector<Tensor> bad{good[0], Tensor::vector<int32_t>({0, 50 + own, 0})};
      if (round % 4 != 0) continue;
      EXPECT_ERROR(plan->run(bad, nullptr), "index " + std::to_string(50 + own));
    }
  };
  std::vector<std::jthread> threads;
  for (int own = 0; own < 8; ++own) threads.emplace_back(call, own);
}

TEST_F(Cuda, AStepsErrorIsNotLost) {
  const DeviceCase subject{"", kCuda, {numbers({4}), numbers({4}, DType::I32)}, [](V v) {
                             return ir::Values{ir::gather(v[0], v[1])};
                           }};
  const auto iteration = device_->compile_stateful(specialized(subject), {subject.arguments[0]});
  for (int32_t last : {0, 9, 0})
    iteration->step(std::vector{Tensor::vector<int32_t>({3, 2, 1, last})}, nullptr);
  EXPECT_ERROR(iteration->read(0), "index 9 is out of range");
}

TEST_F(Cuda, TrainingRepeatsExactlyWithoutTheCache) {
  const DeviceCase& subject = named(planner_cases(), "cnn_training");
  const auto train = [&] {
    const Scratch cache;
    setenv("XDG_CACHE_HOME", cache.path("").c_str(), !kIsEmulated);
    const auto device = cuda::open_gpu(0, Precision::Float32);
    const auto split = subject.arguments.begin() + subject.state_size;
    const auto iteration = device->compile_stateful(specialized(subject), {subject.arguments.begin(), split});
    for (int step = 0; step < 10; ++step) iteration->step({split, subject.arguments.end()}, nullptr);
    return iteration->read(0);
  };
  const Tensor first = train(), second = train();
  EXPECT_EQ(std::memcmp(first.bytes(), second.bytes(), first.byte_size()), 0);
}

TEST_F(Cuda, SaysWhenMemoryRunsOut) {
  // Each of the planes is needed until the last has been made.
  constexpr int64_t kSide = 1 << 15;
  const DeviceCase subject{"", kCuda, {numbers({kSide, 1})}, [&](V v) {
                             ir::Values planes{v[0] + ir::transpose(v[0], {1, 0})};
                             while (planes.size() * kSide * kSide * 4 <= 2 * gpu_.memory_bytes)
                               planes.push_back(ir::cumulative_sum(planes.back(), 0));
                             ir::Value total = planes.back();
                             for (; !planes.empty(); planes.pop_back())
                               total = ir::cumulative_sum(total * planes.back(), 1);
                             return ir::Values{ir::reduce_all(ir::ReduceFn::Sum, total)};
                           }};
  EXPECT_ERROR(profile_of(subject), "the GPU has no memory left");
  expect_parity(*device_, named(planner_cases(), "many_parts"));
}

TEST(CudaCache, IgnoresWhatIsDamagedOrFromAnotherEdition) {
  const Scratch folder;
  setenv("XDG_CACHE_HOME", folder.path("").c_str(), 1);
  cuda::DiskCache("one").store("key", "value");
  EXPECT_EQ(cuda::DiskCache("one").find("key"), "value");
  EXPECT_EQ(cuda::DiskCache("two").find("key"), std::nullopt);
  for (const auto& entry : std::filesystem::directory_iterator(folder.path("thaw/cuda")))
    std::ofstream(entry.path(), std::ios::app) << "more";
  EXPECT_EQ(cuda::DiskCache("one").find("key"), std::nullopt);
}

}  // namespace
}  // namespace thaw::test
