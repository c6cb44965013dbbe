#include <thread>

#include "import/text_graph.h"
#include "session/inspect.h"

namespace thaw::testing {
namespace {

Tensor floats(const std::vector<float>& values) { return Tensor::vector(values); }

Tensor ones(const Shape& shape) {
  Tensor tensor(DType::F32, shape);
  std::ranges::fill(tensor.values<float>(), 1);
  return tensor;
}

Names names_of(const std::vector<TensorSpec>& specs) {
  Names names;
  for (const TensorSpec& spec : specs) names.push_back(spec.name);
  return names;
}

const std::string kLayer =
    placeholder("X", {kUnknown, 2}) + constant("W", "FLOAT", "float_val: [1, 2]", {2, 1}) + number("one", 1) +
    node("scale", "PlaceholderWithDefault", {"one"}, typed({})) + node("dense/MatMul", "MatMul", {"X", "W"}) +
    node("logits", "Mul", {"dense/MatMul", "scale"});

const std::string kCounter = placeholder("x", {2}) + node("v", "VariableV2", {}, typed({2})) +
                             node("v/read", "Identity", {"v"}) + node("set", "Assign", {"v", "x"}) +
                             node("init", "NoOp", {"^set"}) + node("add", "AssignAdd", {"v", "x"}) +
                             node("y", "Square", {"v/read"}) + node("ready", "IsVariableInitialized", {"v"});

TEST(Model, DescribesItsTensors) {
  const Model model = load(kLayer);
  EXPECT_EQ(names_of(model.inputs()), (Names{"X:0", "scale:0"}));
  EXPECT_FALSE(model.inputs()[0].optional);
  EXPECT_TRUE(model.inputs()[1].optional);
  ASSERT_EQ(names_of(model.outputs()), Names{"logits:0"});
  EXPECT_EQ(model.outputs()[0].shape, (Shape{kUnknown, 1}));

  const TensorSpec inner = model.describe("dense/MatMul");
  EXPECT_EQ(inner.tensor, "dense/MatMul:0");
  EXPECT_EQ(inner.dtype, DType::F32);
  EXPECT_EQ(inner.shape, (Shape{kUnknown, 1}));
}

TEST(Model, DescribesTheOutputsOfAnInputPipeline) {
  const std::string shapes = "list { shape {" + dims({kUnknown, 3}) + "} shape {} }";
  const Model model =
      load(node("next", "IteratorGetNext", {},
                attr("output_types", "list { type: [DT_UINT8, DT_INT64] }") + attr("output_shapes", shapes)));
  EXPECT_EQ(model.describe("next").shape, (Shape{kUnknown, 3}));
  EXPECT_EQ(model.describe("next:1").dtype, DType::I64);
}

TEST(Model, KeysResultsByTheNamesAskedFor) {
  const NamedTensors results =
      load(kLayer).run({{"X:0", ones({1, 2})}, {"scale", scalar(2)}}, {"logits", "logits:0", "W", "W"});
  EXPECT_EQ(results.size(), 3);
  EXPECT_EQ(results.at("logits").item<float>(), 6);
  EXPECT_EQ(results.at("logits:0").item<float>(), 6);
}

TEST(Model, ExplainsBadCalls) {
  const Model model = load(kLayer);
  const Tensor good = ones({1, 2});
  ASSERT_EQ(run(model, {{"X:0", good}}, "logits"), Numbers{3});  // So that a program is cached.
  const std::tuple<NamedTensors, const char*, const char*> cases[] = {
      {{{"X:0", ones({1, 10})}}, "logits", "input \"X:0\" has shape [1,10], but the model takes [?,2]"},
      {{{"X:0", ones({2})}}, "logits", "input \"X:0\" has shape [2], but the model takes [?,2]"},
      {{{"X:0", convert(good, DType::F64)}}, "logits", "has dtype float64, but the model takes float32"},
      {{{"dense/MatMul", Tensor::scalar(1)}}, "logits", "has dtype int32, but the model takes float32"},
      {{{"X:0", Tensor()}}, "logits", "is given no tensor"},
      {{}, "logits", "\"logits:0\" needs a value for input \"X:0\""},
      {{{"X", good}, {"X:0", ones({2, 2})}}, "logits", "are one tensor"},
      {{{"x:0", good}}, "logits", "no tensor \"x:0\"\ndid you mean \"X\""},
      {{{"X", good}}, "logit", "did you mean \"logits\"?"},
      {{{"X", good}}, "MatMul", "did you mean \"dense/MatMul\"?"},
      {{{"X", good}}, "import/logits:0", "did you mean \"logits\"?"},
      {{{"X", good}}, "probabilities", "its inputs and outputs are \"X:0\", \"scale:0\" and \"logits:0\""},
      {{{"X", good}}, "logits:1", "\"logits\" has no output 1"},
      {{{"X:1", good}}, "logits", "\"X\" has no output 1"},
  };
  for (const auto& [feeds, output, message] : cases) EXPECT_HOLDS(error_of(model, feeds, output), message);
}

TEST(Model, ExplainsBadOptions) {
  EXPECT_HOLDS(error_of([] { load(kLayer, {.device = {.name = "fpga"}}); }), "no FPGA board is named");
  EXPECT_HOLDS(error_of([] { load(kLayer, {.device = {.name = "tpu"}}); }), "there is no device \"tpu\"");
  EXPECT_HOLDS(error_of([] { load(kLayer, {.signature = "predict"}); }), "has no signatures");
}

TEST(Model, TakesAnyRankWhereNoneIsDeclared) {
  const Model model =
      load(node("x", "Placeholder", {}, attr("dtype", "type: DT_FLOAT")) + node("y", "Neg", {"x"}));
  for (int round = 0; round < 2; ++round) {
    for (int rank = 0; rank < 24; ++rank) {  // More than the cache holds.
      EXPECT_EQ(model.run({{"x", ones(Shape(rank, 1))}}).at("y:0").rank(), rank);
    }
  }
}

TEST(Model, SpecialisesToWhatTheRankDependsOn) {
  const Model model = load(
      placeholder("x", {kUnknown, kUnknown}) + placeholder("axis", {}, "INT32") + placeholder("real") +
      node("squeezed", "Squeeze", {"x"}) + node("sum", "Sum", {"x", "axis"}) +
      node("whole", "Cast", {"real"}, attr("DstT", "type: DT_INT32")) + node("sum2", "Sum", {"x", "whole"}));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(model.run({{"x", ones({1, 3})}}, {"squeezed"}).at("squeezed").shape(), Shape{3});
    EXPECT_EQ(model.run({{"x", ones({2, 3})}}, {"squeezed"}).at("squeezed").shape(), (Shape{2, 3}));
    Tensor axis = Tensor::scalar(0);
    EXPECT_EQ(run(model, {{"x", ones({2, 3})}, {"axis", axis}}, "sum"), (Numbers{2, 2, 2}));
    *axis.data<int>() = 1;
    EXPECT_EQ(run(model, {{"x", ones({2, 3})}, {"axis", axis}}, "sum"), (Numbers{3, 3}));
    EXPECT_EQ(run(model, {{"x", ones({2, 3})}, {"real", scalar(0)}}, "sum2"), (Numbers{2, 2, 2}));
    EXPECT_EQ(run(model, {{"x", ones({2, 3})}, {"real", scalar(1)}}, "sum2"), (Numbers{3, 3}));
  }
}

TEST(Model, KeepsVariablesFromCallToCall) {
  for (const char* device : {"cpu", "reference"}) {
    const Model model = load(kCounter, {.device = {.name = device}});
    EXPECT_EQ(run(model, {}, "ready"), Numbers{0});
    EXPECT_HOLDS(error_of(model, {}, "y"), "variable \"v\" has no value");
    EXPECT_TRUE(model.run({{"x", floats({1, 2})}}, {"init"}).empty());
    EXPECT_EQ(run(model, {}, "ready"), Numbers{1});
    EXPECT_EQ(run(model, {}, "y"), (Numbers{1, 4}));
    EXPECT_EQ(run(model, {{"x", floats({1, 1})}}, "add"), (Numbers{2, 3}));
    EXPECT_EQ(run(Model(model), {}, "y"), (Numbers{4, 9}));
  }
}

TEST(Model, ReadsBeforeItWritesWhereNoEdgeDecides) {
  const Model model = load(kCounter);
  model.run({{"x", floats({1, 2})}}, {"init"});
  EXPECT_EQ(to_doubles(model.run({{"x", floats({5, 5})}}, {"add", "y"}).at("y")), (Numbers{1, 4}));
}

TEST(Model, SharesNoMemoryWithItsCaller) {
  const Model model =
      load(kCounter + constant("c", "FLOAT", "float_val: [7, 8]", {2}) + node("same", "Identity", {"x"}));
  Tensor feed = floats({1, 2});
  model.run({{"x", feed}}, {"init"});
  feed.data<float>()[0] = 100;
  for (const char* name : {"v", "c", "same"})
    model.run({{"x", feed}}, {name}).at(name).data<float>()[1] = 200;
  EXPECT_EQ(run(model, {{"x", feed}}, "v"), (Numbers{1, 2}));
  EXPECT_EQ(run(model, {{"x", feed}}, "c"), (Numbers{7, 8}));
  EXPECT_EQ(to_doubles(feed), (Numbers{100, 2}));
}

TEST(Model, ServesManyThreadsAndLosesNoUpdate) {
  constexpr int kThreads = 4, kCalls = 200;
  const Model model = load(kLayer + kCounter);
  model.run({{"x", floats({0, 0})}}, {"init"});
  std::vector<std::thread> threads;
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < kCalls; ++i) {
        const int batch = (i * 7 + t) % 40;
        EXPECT_EQ(run(model, {{"X", ones({batch, 2})}}, "logits"), Numbers(batch, 3));
        model.run({{"x", floats({1, 2})}}, {"add"});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(run(model, {}, "v"), (Numbers{kThreads * kCalls, 2 * kThreads * kCalls}));
}

TEST(Inspect, CountsOnlyWhatTheOutputsNeed) {
  const Report report = inspect(GraphFile(kLayer + kCounter).path(), {}, {"logits", "y"});
  EXPECT_EQ(names_of(report.inputs), (Names{"X:0", "scale:0"}));
  EXPECT_EQ(report.node_count, 14);
  EXPECT_EQ(report.parameter_count, 4);
  ASSERT_FALSE(report.ops.empty());
  EXPECT_EQ(report.ops[0].op, "Const");
  EXPECT_EQ(report.ops[0].count, 2);
  EXPECT_EQ(std::ranges::count(report.ops, "AssignAdd", &Report::OpCount::op), 0);
  ASSERT_EQ(report.blockers.size(), 1);
  EXPECT_HOLDS(report.blockers[0].message, "has no value (at \"v\")\npass the weights with --checkpoint");
}

}  // namespace
}  // namespace thaw::testing
