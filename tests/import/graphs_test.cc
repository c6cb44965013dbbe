// Pruning, calls, and graphs that cannot run.

#include "import/text_graph.h"
#include "session/inspect.h"

namespace thaw::testing {
namespace {

const NamedTensors kThree = {{"x", scalar(3)}};

std::string call(const std::string& name, const std::string& callee, const Names& inputs) {
  return node(name, "PartitionedCall", inputs, calls("f", callee));
}

TEST(Pruning, NeedsOnlyWhatLiesBetweenFeedsAndFetches) {
  const Model model = load(placeholder("x") + placeholder("labels") + node("read", "MyReader") +
                           node("a", "Square", {"read"}) + node("y", "Add", {"a", "x"}) +
                           node("loss", "MyLoss", {"y", "labels"}) + node("broken", "Neg", {"nowhere"}));
  EXPECT_EQ(run(model, {{"x", scalar(3)}, {"a:0", scalar(10)}}, "y"), Numbers{13});
  EXPECT_EQ(run(model, {{"x", scalar(3)}, {"read", scalar(2)}}, "y"), Numbers{7});
  EXPECT_EQ(run(model, kThree, "x"), Numbers{3});
}

TEST(Pruning, FeedsOneOutputOfANodeAndComputesTheOther) {
  const Model model = load(placeholder("x", {2}) + node("parts", "Unpack", {"x"}, attr("num", "i: 2")) +
                           node("y", "Sub", {"parts:1", "parts"}));
  EXPECT_EQ(run(model, {{"x", Tensor::vector<float>({1, 5})}, {"parts:1", scalar(9)}}, "y"), Numbers{8});
}

TEST(Pruning, WalksAVeryLongChainListedBackwards) {
  constexpr int kLength = 100'000;
  std::string graph;
  for (int i = kLength; i > 0; --i) {
    graph += node(fmt::format("n{}", i), i % 1000 ? "Identity" : "Neg", {fmt::format("n{}", i - 1)});
  }
  const NamedTensors results = load(graph + placeholder("n0")).run({{"n0", scalar(3)}});
  EXPECT_EQ(results.at("n100000:0").item<float>(), 3);
}

TEST(Pruning, AnEmptyShapeMeansAnyShapeOnlyInOldGraphs) {
  const std::string graph = placeholder("x") + node("y", "Neg", {"x"});
  const NamedTensors feeds = {{"x", Tensor::vector<float>({1, 2})}};
  EXPECT_EQ(run(Model::load(GraphFile(graph, 21).path()), feeds, "y"), (Numbers{-1, -2}));
  EXPECT_HOLDS(error_of(Model::load(GraphFile(graph, 22).path()), feeds, "y"), "but the model takes []");
}

TEST(Calls, CountPositionsWithinNamedOutputs) {
  const std::string body = constant("k", "INT32", "int_val: 2") + node("top", "TopKV2", {"v", "k:output:0"});
  const Model model = load(placeholder("x", {3}) + call("y", "f", {"x"}) +
                           library(function("f", {"v"}, body, {"top:indices:0", "top:values:0", "v"})));
  const NamedTensors feeds = {{"x", Tensor::vector<float>({5, 9, 7})}};
  EXPECT_EQ(run(model, feeds, "y:0"), (Numbers{1, 2}));
  EXPECT_EQ(run(model, feeds, "y:1"), (Numbers{9, 7}));
  EXPECT_EQ(run(model, feeds, "y:2"), (Numbers{5, 9, 7}));
}

TEST(Calls, FillPlaceholdersFromEachCaller) {
  const std::string leaky =
      function("Leaky", {"v"}, node("r", "LeakyRelu", {"v"}, attr("alpha", "placeholder: 'slope'")),
               {"r:activations:0"});
  const std::string outer = function(
      "outer", {"v"},
      node("c", "PartitionedCall", {"v"}, calls("f", "Leaky", attr("slope", "placeholder: 'given'"))),
      {"c:output:0"});
  const Model model = load(placeholder("x") + node("a", "Leaky", {"x"}, attr("slope", "f: 0.5")) +
                           node("b", "outer", {"a"}, attr("given", "f: 0.25")) + node("c", "Leaky", {"x"}) +
                           library(leaky + outer));
  EXPECT_EQ(run(model, {{"x", scalar(-8)}}, "b"), Numbers{-1});
  EXPECT_HOLDS(error_of(model, kThree, "c"), "without its attribute \"slope\"");
}

TEST(Calls, RunTheirControlReturnsButNotTheirUnusedOutputs) {
  const std::string body = node("set", "AssignVariableOp", {"h", "v"}) + node("odd", "MyOp", {"v"});
  const Model model = load(placeholder("x") + node("w", "VarHandleOp", {}, typed({})) +
                           call("c", "f", {"w", "x"}) + node("y", "ReadVariableOp", {"w", "^c"}) +
                           library(function("f", {"h", "v"}, body, {"odd:output:0"}, {"set"})));
  EXPECT_EQ(run(model, kThree, "y"), Numbers{3});
  EXPECT_HOLDS(error_of(model, kThree, "c"), "MyOp (at \"odd\")");
}

TEST(Calls, RefuseAGraphThatDoublesWithEachLevel) {
  std::string functions = function("f0", {"v"}, "", {"v"});
  for (int i = 1; i <= 60; ++i) {
    const std::string callee = fmt::format("f{}", i - 1);
    functions += function(fmt::format("f{}", i), {"v"},
                          call("a", callee, {"v"}) + call("b", callee, {"a:output:0"}), {"b:output:0"});
  }
  EXPECT_HOLDS(error_of(load(placeholder("x") + call("y", "f60", {"x"}) + library(functions)), kThree, "y"),
               "once its calls and loops are expanded");
}

TEST(Obstacles, ListEveryUnsupportedOpAtOnce) {
  const std::string graph = placeholder("x") + node("nms/py", "PyFunc", {"x"}) +
                            node("head/a", "MyOp", {"nms/py"}) + node("head/b", "MyOp", {"head/a"}) +
                            call("boxes", "f", {"head/b"}) + node("unused", "OtherOp", {"x"}) +
                            library(function("f", {"v"}, node("inner", "MyOp", {"v"}), {"inner:output:0"}));
  EXPECT_HOLDS(error_of(load(graph), kThree, "boxes"),
               "2 ops on the path to \"boxes:0\" are not supported: PyFunc (at \"nms/py\"), "
               "MyOp (at \"head/a\" and 2 more)\nfetch an earlier tensor with -o");

  const Report report = inspect(GraphFile(graph).path(), {}, {"boxes"});
  ASSERT_EQ(report.blockers.size(), 2);
  EXPECT_EQ(report.blockers[0].nodes, (Names{"head/a", "head/b", "inner"}));
  EXPECT_EQ(report.blockers[1].op, "PyFunc");
}

TEST(Obstacles, NameTheKindOfModelThatAnOpShows) {
  const auto graph_of = [](const std::string& first, const std::string& second) {
    return placeholder("x") + node("a", first, {"x"}) + node("y", second, {"a"});
  };
  for (const auto& [first, second, kind] :
       {std::array{"MyOp", "XlaCallModule", "a JAX export"},
        {"SimpleMLCreateModelResource", "SimpleMLInferenceOpWithHandle",
         "a TensorFlow Decision Forests model"},
        {"BoostedTreesEnsembleResourceHandleOp", "BoostedTreesPredict", "a BoostedTrees model"}}) {
    const std::string graph = graph_of(first, second);
    const std::string line = std::string("\nthis is ") + kind + ", which Thaw does not run";
    EXPECT_HOLDS(error_of(load(graph), kThree, "y"), "(at \"y\")" + line + "\nfetch");
    EXPECT_HOLDS(inspect(GraphFile(graph).path(), {}, {"y"}).blockers.at(1).message, line);
  }
  EXPECT_HOLDS(error_of(load(graph_of("MyOp", "BoostedTreesBucketize")), kThree, "y"), "(at \"y\")\nfetch");
}

TEST(Obstacles, NameTheFaultInAMalformedGraph) {
  const std::string frame = attr("frame_name", "s: 'loop'");
  const std::pair<std::string, const char*> cases[] = {
      {node("y", "Neg", {"ghost:1"}), "\"y\" reads \"ghost:1\", which is not in the graph"},
      {node("y", "Neg", {"z"}) + node("z", "Neg", {"y"}), "a cycle through"},
      {node("y", "Neg", {"x"}) + node("y", "Abs", {"x"}), "two nodes named \"y\""},
      {node("y", "Add", {"x"}), "input 1 is missing (at \"y\", Add of float32[])"},
      {node("a", "Neg", {"x"}) + node("y", "Neg", {"a:4"}), "input 0 has no value"},
      {node("y", "Switch", {"x"}), "a Switch with 1 inputs"},
      {node("y", "Merge"), "a Merge with 0 inputs"},
      {node("y", "Exit", {"x"}), "exits no loop"},
      {node("y", "Enter", {"x"}, frame), "inside a while loop"},
      {node("e", "Enter", {"x"}, frame) + node("y", "Add", {"e", "x"}), "inside and outside a while loop"},
      {node("e", "Enter", {"x"}, frame) + node("y", "Exit", {"e"}), "does not have the form"},
      {node("y", "Merge", {"x", "n"}) + node("n", "NextIteration", {"y"}), "a cycle through"},
      {node("y", "Const"), "the attribute \"value\" is missing"},
      {node("y", "ReadVariableOp", {"a"}) + node("a", "NoOp"), "input 0 is not a variable"},
      {node("y", "VarHandleOp", {}, typed({})), "is a handle, not a tensor"},
      {node("y", "While", {"x"}), "the attribute \"cond\" is missing"},
      {call("y", "f", {"x"}), "no function \"f\""},
      {call("y", "f", {"x", "x"}) + library(function("f", {"v"}, "", {"v"})), "is called with 2"},
      {call("y", "f", {"x"}) + library(function("f", {"v"}, call("c", "f", {"v"}), {"c:output:0"})),
       "recursion"},
  };
  for (const auto& [graph, message] : cases) {
    EXPECT_HOLDS(error_of([&, &graph = graph] { load(placeholder("x") + graph).run(kThree, {"y"}); }),
                 message);
  }
}

// Batch normalisation's moving average, after freezing has made the variable a constant.
TEST(Repairs, MakeAFrozenVariableBehaveAsBeforeFreezing) {
  const std::string graph =
      placeholder("x") + placeholder("training", {}, "BOOL") + number("mean", 10) +
      node("mean/read", "Identity", {"mean"}) + node("ref", "RefSwitch", {"mean", "training"}) +
      node("sx", "Switch", {"x", "training"}) + node("sm", "Switch", {"mean/read", "training"}) +
      node("update", "AssignSub", {"ref:1", "sx:1"}) + node("batch", "Identity", {"sx:1", "^update"}) +
      node("y", "Merge", {"sm:0", "batch"});
  const Model model = load(graph);
  const auto step = [&](bool training) {
    return run(model, {{"x", scalar(3)}, {"training", Tensor::scalar(training)}}, "y");
  };
  EXPECT_EQ(step(false), Numbers{10});
  EXPECT_EQ(step(true), Numbers{3});
  EXPECT_EQ(step(false), Numbers{7});

  const Report report = inspect(GraphFile(graph).path());
  EXPECT_TRUE(report.blockers.empty());
  ASSERT_EQ(report.repairs.size(), 2);
  EXPECT_EQ(report.repairs[0].node, "ref");
  EXPECT_EQ(report.repairs[1].node, "update");
}

TEST(Repairs, ReadAFrozenResourceVariable) {
  EXPECT_EQ(run(load(number("w", 4) + node("y", "ReadVariableOp", {"w"})), {}, "y"), Numbers{4});
}

}  // namespace
}  // namespace thaw::testing
