#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "base/control_groups.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "import/text_graph.h"
#include "io/npy.h"
#include "support/scratch.h"

namespace thaw::testing {
namespace {

using Limits = test::ScratchFolder;

// Lets the process grow by only so much.
class Headroom {
 public:
  explicit Headroom(int64_t megabytes) {
    malloc_trim(0);
    int64_t mapped = 0, resident = 0, of_files = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
    setenv("THAW_MAX_MEMORY_MB",
           std::to_string(((resident - of_files) * getpagesize() >> 20) + megabytes).c_str(), 1);
  }
  ~Headroom() { unsetenv("THAW_MAX_MEMORY_MB"); }
};

std::string sizes(const std::string& name, const std::string& values, int64_t count = 1) {
  return constant(name, "INT64", "int64_val: [" + values + "]", {count});
}

// Each node applies `op` to the one before it, twice over. The last is "y".
std::string doubling(const std::string& op, const Names& more = {}) {
  std::string graph;
  for (int i = 0; i < 60; ++i) {
    Names inputs(2, i == 0 ? "x" : fmt::format("x{}", i));
    inputs.insert(inputs.end(), more.begin(), more.end());
    graph += node(i == 59 ? "y" : fmt::format("x{}", i + 1), op, inputs);
  }
  return graph;
}

TEST_F(Limits, ATinyFileThatDescribesAHugeTensorIsRefused) {
  const std::string one = number("one", 1), huge = sizes("huge", "1099511627776");
  for (const std::string& graph :
       {constant("y", "FLOAT", "float_val: 1", {1 << 20, 1 << 20}),
        one + huge + node("y", "Fill", {"huge", "one"}),
        huge + node("y", "RandomUniform", {"huge"}, attr("dtype", "type: DT_FLOAT")),
        constant("x", "FLOAT", "", {1}) + huge + node("y", "Tile", {"x", "huge"})}) {
    EXPECT_HOLDS(error_of(load(graph), {}, "y"), "memory") << graph;
  }
  EXPECT_HOLDS(error_of(load(constant("y", "FLOAT", "", {INT64_MAX, 3})), {}, "y"), "too many elements");
  EXPECT_HOLDS(error_of(load(constant("y", "FLOAT", "", Shape(kMaxRank + 1, 1))), {}, "y"),
               "the limit is 254");
}

TEST_F(Limits, MemoryIsLimitedInTotal) {
  std::string many;
  Names parts;
  for (int i = 0; i < 100; ++i)
    many += constant(parts.emplace_back(fmt::format("c{}", i)), "FLOAT", "float_val: 1", {1 << 20});
  const std::string long_text = fmt::format("string_val: '{:a<10000}'", "");
  const std::string word = constant("x", "STRING", long_text, {1});
  for (const std::string& graph :
       {many + node("y", "IdentityN", parts), word + doubling("Add"), word + doubling("StringJoin"),
        constant("y", "STRING", long_text, {100'000}),
        word + sizes("n", "100000") + node("y", "Tile", {"x", "n"}),
        word + node("y", "StaticRegexReplace", {"x"},
                    attr("pattern", "s: 'a'") + attr("rewrite", fmt::format("s: '{:b<50000}'", "")))}) {
    const Model model = load(graph);
    const Headroom headroom(40);
    EXPECT_HOLDS(error_of(model, {}, "y"), "not enough memory") << graph.substr(graph.size() - 80);
  }
}

TEST_F(Limits, AnArchiveCannotExpandPastTheMemory) {
  io::write_npz(path("a.npz"), {{"a", Tensor(DType::String, {100})},
                                {"a.__lengths__", Tensor::vector(std::vector<int64_t>(100, 10'000'000))}});
  const Headroom headroom(40);
  EXPECT_ERROR(io::read_npz(path("a.npz")), "not enough memory");
  EXPECT_ERROR(io::read_npz("tests/formats/fixtures/zeros.npz"), "not enough memory");
}

TEST_F(Limits, AContainersQuotasAreTheLeastOfItsGroups) {
  const std::string groups = "root/sys/fs/cgroup/";
  write("root/proc/self/cgroup", "0::/system.slice/scoring.service\n");
  write(groups + "system.slice/scoring.service/memory.max", "max\n");
  write(groups + "system.slice/scoring.service/cpu.max", "max 100000\n");
  EXPECT_EQ(memory_quota(path("root")), std::nullopt);
  EXPECT_EQ(processor_quota(path("root")), std::nullopt);

  write(groups + "system.slice/memory.max", "3000\n");
  write(groups + "system.slice/cpu.max", "250000 100000\n");
  write(groups + "memory.max", "4000\n");
  write(groups + "cpu.max", "200000 50000\n");
  EXPECT_EQ(memory_quota(path("root")), 3000);
  EXPECT_EQ(processor_quota(path("root")), 2.5);
}

TEST_F(Limits, SoAreTheyWhereEachControllerHasGroupsOfItsOwn) {
  write("root/proc/self/cgroup", "6:cpuset:/other\n5:cpu,cpuacct:/pods/one\n4:memory:/docker/unseen\n");
  write("root/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  for (const auto& [group, quota] : {std::pair{"other", "1000"}, {"pods/one", "-1"}, {"pods", "300000"}}) {
    write(fmt::format("root/sys/fs/cgroup/cpu/{}/cpu.cfs_quota_us", group), quota);
    write(fmt::format("root/sys/fs/cgroup/cpu/{}/cpu.cfs_period_us", group), "100000\n");
  }
  EXPECT_EQ(memory_quota(path("root")), 2000);
  EXPECT_EQ(processor_quota(path("root")), 3);
}

TEST_F(Limits, RecursionAndDeepNestsAreRefused) {
  std::string functions = function("f1000", {"x"}, "", {"x"}), attribute = "i: 1";
  for (int i = 0; i < 1000; ++i) {
    functions +=
        function(fmt::format("f{}", i), {"x"}, node("y", fmt::format("f{}", i + 1), {"x"}), {"y:out0:0"});
    attribute = "func {" + attr("a", attribute) + "}";
  }
  const std::string x = number("x", 1);
  const std::pair<std::string, const char*> cases[] = {
      {x + node("y", "f0", {"x"}) + library(functions), "nested more than 128 deep"},
      {x + node("y", "f", {"x"}) + library(function("f", {"x"}, node("y", "f", {"x"}), {"y:out0:0"})),
       "calls itself"},
      {node("x", "Neg", {"y"}) + node("y", "Neg", {"x"}), "cycle"},
      {node("y", "NoOp", {}, attr("a", attribute)), "too deep"}};
  for (const auto& [graph, cause] : cases) {
    const std::string& text = graph;
    EXPECT_ERROR(load(text).run({}, {"y"}), cause);
  }
}

TEST_F(Limits, AHundredThousandShapesLeaveMemoryFlat) {
  if (mallinfo2().uordblks == 0) GTEST_SKIP() << "a sanitizer has replaced the allocator";
  const Model model = load(placeholder("x", {kUnknown, kUnknown}) +
                               constant("w", "FLOAT", "float_val: 2", {2, 2}) + sizes("shape", "-1, 2", 2) +
                               node("rows", "Reshape", {"x", "shape"}) + node("y", "MatMul", {"rows", "w"}),
                           {.device = {.threads = 1}});
  const auto in_use_after = [&](int64_t first, int64_t end) {
    // Every call needs a new plan. The empty shapes never come again.
    for (int64_t i = first; i < end; ++i)
      model.run({{"x", Tensor::zeros(DType::F32, i % 2 ? Shape{0, i} : Shape{1 + i % 97, 2 + i % 14})}},
                {"y"});
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const size_t early = in_use_after(0, 20'000);               // The plans' budget is full by then.
  EXPECT_LT(in_use_after(20'000, 120'000), early + 100'000);  // One byte a call.
}

}  // namespace
}  // namespace thaw::testing
