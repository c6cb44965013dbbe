#include "runtime/fallback.h"

#include <map>
#include <set>

#include "devices/oracle.h"
#include "reference/interpreter.h"
#include "runtime/partition.h"
#include "session/devices.h"
#include "support/errors.h"

namespace thaw::test {
namespace {

using ir::Kind;
using ir::Value;
using ir::Values;

// The interpreter, playing an accelerator that lacks some kinds.
class Pretender final : public runtime::Accelerator {
 public:
  explicit Pretender(std::set<Kind> lacking) : lacking_(std::move(lacking)) {}

  std::string objection(const ir::Node& node) const override {
    return lacking_.contains(node.kind()) ? "it has no " + std::string(name_of(node.kind())) : "";
  }

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    ir::verify(*graph);
    for (const auto& node : graph->nodes) EXPECT_EQ(runtime::objection(*this, *node), "");
    ++compilations;
    return std::make_unique<Plan>(std::move(graph), runs);
  }

  int compilations = 0;
  int runs = 0;

 private:
  struct Plan final : runtime::Plan {
    Plan(ir::GraphPtr graph, int& runs) : graph(std::move(graph)), runs(runs) {}

    std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
      ++runs;
      if (profile && !arguments.empty())
        profile->push_back({.name = to_string(arguments[0].shape()), .algorithm = "pretended", .flops = 1});
      return reference::run(*graph, {arguments.begin(), arguments.end()});
    }

    ir::GraphPtr graph;
    int& runs;
  };

  std::set<Kind> lacking_;
};

struct Pair {
  explicit Pair(std::set<Kind> lacking, bool strict = false)
      : accelerator(std::make_shared<Pretender>(std::move(lacking))),
        device(runtime::with_fallback(
            accelerator, session::make_device({.threads = 1}),
            {.name = "mock", .strict = strict, .report = [this](const std::string& text) {
               reports.push_back(text);
             }})) {}

  std::vector<std::string> reports;
  std::shared_ptr<Pretender> accelerator;
  std::shared_ptr<runtime::Device> device;
};

const DeviceCase& case_named(const std::string& name) {
  return *std::ranges::find(device_cases(), name, &DeviceCase::name);
}

Value named(const std::string& name, const std::string& op, FunctionRef<Value()> build) {
  const ir::OriginScope scope(std::make_shared<ir::Origin>(ir::Origin{name, op}));
  return build();
}

DeviceCase two_layers() {
  return {"two_layers", kCpuOnly, {numbers({2, 4})}, [](const Values& v) {
            Value x = v[0];
            for (const char* name : {"first", "second"})
              x = named(name, "Tanh", [&] { return ir::tanh(ir::matmul(x, weights({4, 4}))); });
            return Values{x};
          }};
}

TEST(Fallback, GivesRightAnswersHoweverAGraphIsSplit) {
  for (Kind lacking : {Kind::Unary, Kind::Binary, Kind::Conv, Kind::Composite}) {
    Pair pair({lacking, Kind::If, Kind::While, Kind::Host, Kind::ReadVar, Kind::WriteVar, Kind::Reduce});
    for (const DeviceCase& subject : device_cases()) {
      SCOPED_TRACE(subject.name);
      expect_parity(*pair.device, subject);
      ir::verify(
          *runtime::partition(*specialized(subject), *pair.accelerator, "mock", [](const runtime::Piece&) {
             return runtime::Offload();
           }).graph);
    }
  }
}

TEST(Fallback, ReachesIntoLoopsAndShapesFromData) {
  const std::pair<const char*, int> expected_runs[] = {
      {"loop_with_lists", 6}, {"branch", 1}, {"shapes_from_data", 2}};
  for (const auto& [name, runs] : expected_runs) {
    Pair pair({Kind::If, Kind::While});
    expect_parity(*pair.device, case_named(name));
    EXPECT_EQ(pair.accelerator->runs, runs) << name;
  }
}

TEST(Fallback, KeepsAPieceWholeAroundIndependentWork) {
  Pair pair({Kind::Unary});
  expect_parity(*pair.device, {"", kCpuOnly, {numbers({4, 4})}, [](const Values& v) {
                                 const Value square = ir::matmul(v[0], v[0]);
                                 return Values{ir::matmul(square, ir::tanh(v[0]))};
                               }});
  EXPECT_EQ(pair.accelerator->compilations, 1);
}

TEST(Fallback, LeavesLightWorkWhereItsOperandsAre) {
  Pair pair({Kind::Unary});
  expect_parity(*pair.device, case_named("long_chain"));
  EXPECT_EQ(pair.accelerator->runs, 0);
}

TEST(Fallback, ReportsEachNodeOnce) {
  Pair pair({Kind::Unary});
  for (int i = 0; i < 2; ++i) expect_parity(*pair.device, two_layers());
  EXPECT_EQ(pair.reports,
            std::vector<std::string>{
                "mock leaves 2 nodes to the CPU\nTanh (at \"first\" and 1 more): it has no Unary"});
  Pair whole({});
  expect_parity(*whole.device, two_layers());
  EXPECT_TRUE(whole.reports.empty());
}

TEST(Fallback, IsAnErrorWhenStrict) {
  Pair pair({Kind::Unary}, true);
  EXPECT_ERROR(pair.device->compile(specialized(two_layers())),
               "Tanh (at \"first\" and 1 more): it has no Unary");
  EXPECT_ERROR(pair.device->compile(specialized(case_named("shapes_from_data"))),
               "its shapes depend on data");
}

TEST(Fallback, ProfilesBothSidesInOrder) {
  Pair pair({Kind::Unary, Kind::Compare, Kind::While});
  const DeviceCase subject{"", kCpuOnly, {numbers({4, 4}), Tensor::scalar<int64_t>(3)}, [](const Values& v) {
                             const auto layer = [](Value x) {
                               return ir::tanh(ir::matmul(x, weights({4, 4})));
                             };
                             const Values last = ir::while_loop(
                                 {ir::index(0), layer(v[0])}, [&](const Values& s) { return s[0] < v[1]; },
                                 [&](const Values& s) { return Values{s[0] + 1, layer(s[1])}; });
                             return Values{layer(last[1])};
                           }};
  Profile profile;
  pair.device->compile(specialized(subject))->run(subject.arguments, &profile);
  std::vector<double> runs;
  for (const StepProfile& step : profile) {
    if (step.algorithm == "pretended") runs.push_back(step.flops);
  }
  EXPECT_EQ(runs, (std::vector<double>{1, 3, 1}));
  EXPECT_GT(profile.size(), 6);
}

TEST(Fallback, ProfilesApartTheStepsThatALoopsShapesBringAbout) {
  Pair pair({Kind::Slice, Kind::Reduce, Kind::While});
  const DeviceCase subject{
      "", kCpuOnly, {numbers({4, 4}), Tensor::scalar<int64_t>(5)}, [](const Values& v) {
        return ir::while_loop(
            {ir::index(0), ir::scalar(DType::F32, 0)}, [&](const Values& s) { return s[0] < v[1]; },
            [&](const Values& s) {
              const Value rows = ir::slice_axis(v[0], 0, ir::index(0), ir::floor_mod(s[0], 2) + 1);
              return Values{s[0] + 1,
                            s[1] + ir::reduce_all(ir::ReduceFn::Sum, ir::matmul(rows, weights({4, 4})))};
            });
      }};
  Profile profile;
  pair.device->compile(specialized(subject))->run(subject.arguments, &profile);
  std::map<std::string, double> runs;
  for (const StepProfile& step : profile) {
    if (step.algorithm == "pretended") runs[step.name] = step.flops;
  }
  EXPECT_EQ(runs, (std::map<std::string, double>{{"[1,4]", 3}, {"[2,4]", 2}}));
}

TEST(DeviceOptions, AreChecked) {
  EXPECT_ERROR(session::make_device({.name = "cuda:x"}), "there is no device \"cuda:x\"");
  EXPECT_ERROR(session::make_device({.precision = Precision::Float16}), "only a GPU computes in fp16");
  EXPECT_ERROR(session::make_device({.boards = {"127.0.0.1:1234"}}), "add --device fpga");
}

}  // namespace
}  // namespace thaw::test
