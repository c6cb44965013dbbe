// TF1's control flow. tests/tensorflow has the graphs that TensorFlow's own functions build.

#include "import/text_graph.h"
#include "session/inspect.h"

namespace thaw::testing {
namespace {

// `name` is op(x) if the predicate holds, and otherwise x.
std::string conditional(const std::string& name, const std::string& x, const std::string& predicate,
                        const std::string& op) {
  return node(name + "/s", "Switch", {x, predicate}) + node(name + "/then", op, {name + "/s:1"}) +
         node(name, "Merge", {name + "/s", name + "/then"});
}

// `name` is x, doubled until it reaches the limit. All such loops claim the same frame.
std::string doubling(const std::string& name, const std::string& x, const std::string& limit) {
  const std::string frame = attr("frame_name", "s: 'same'");
  const auto at = [&](const char* part) { return name + "/" + part; };
  return node(at("a"), "Enter", {x}, frame) +
         node(at("b"), "Enter", {limit}, frame + attr("is_constant", "b: true")) +
         node(at("c"), "Merge", {at("h"), at("a")}) + node(at("d"), "Less", {at("c"), at("b")}) +
         node(at("e"), "LoopCond", {at("d")}) + node(at("f"), "Switch", {at("c"), at("e")}) +
         node(at("g"), "Add", {at("f:1"), at("f:1")}) + node(at("h"), "NextIteration", {at("g")}) +
         node(name, "Exit", {at("f")});
}

const std::string kInputs = placeholder("x") + number("zero", 0) + node("positive", "Greater", {"x", "zero"});

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++found;
  return found;
}

TEST(Frames, ComeFromTheEdges) {
  const Model model = load(kInputs + number("ten", 10) + number("hundred", 100) +
                           doubling("first", "x", "ten") + doubling("y", "first", "hundred"));
  EXPECT_EQ(run(model, {{"x", scalar(3)}}, "first"), Numbers{12});
  EXPECT_EQ(run(model, {{"x", scalar(3)}}, "y"), Numbers{192});
  EXPECT_EQ(run(model, {{"x", scalar(500)}}, "y"), Numbers{500});
  EXPECT_HOLDS(error_of(model, {{"x", scalar(3)}}, "y/g"), "inside a while loop");
}

TEST(Frames, DoNotRunInADeadBranch) {
  // Doubling a negative number would never reach the limit.
  const Model model = load(kInputs + node("s", "Switch", {"x", "positive"}) + number("ten", 10) +
                           doubling("loop", "s:1", "ten") + node("y", "Merge", {"s:0", "loop"}));
  EXPECT_EQ(run(model, {{"x", scalar(-1)}}, "y"), Numbers{-1});
  EXPECT_EQ(run(model, {{"x", scalar(1)}}, "y"), Numbers{16});
}

TEST(Conditionals, WithSeveralResultsBecomeOneBranch) {
  const std::string graph = kInputs + conditional("a", "x", "positive", "Sqrt") +
                            conditional("b", "x", "positive", "Log") + node("y", "Add", {"a", "b"});
  EXPECT_EQ(count(program_text(GraphFile(graph).path()), " = if "), 1);
}

TEST(Conditionals, OnOnePredicateMayFormALongChain) {
  constexpr int kLength = 3001;
  std::string graph = kInputs + node("c0", "Identity", {"x"});
  for (int i = 1; i <= kLength; ++i)
    graph += conditional(fmt::format("c{}", i), fmt::format("c{}", i - 1), "positive", "Neg");
  const Model model = load(graph);
  EXPECT_EQ(run(model, {{"x", scalar(2)}}, "c3001"), Numbers{-2});
  EXPECT_EQ(run(model, {{"x", scalar(-2)}}, "c3001"), Numbers{-2});
}

TEST(Conditionals, MayNestDeeplyButNotWithoutLimit) {
  const auto nest = [](int depth) {
    // Each level tests a predicate of its own, as tf.case does.
    std::string graph = kInputs + node("s0", "Switch", {"x", "positive"}) +
                        node(fmt::format("m{}", depth), "Neg", {fmt::format("s{}:1", depth - 1)});
    for (int i = 0; i < depth; ++i) {
      const auto at = [&](const char* part, int offset = 0) { return fmt::format("{}{}", part, i + offset); };
      graph += number(at("k"), i) + node(at("p"), "Greater", {"x", at("k")}) +
               node(at("m"), "Merge", {at("s"), at("m", 1)});
      if (i > 0) graph += node(at("s"), "Switch", {at("s", -1) + ":1", at("p")});
    }
    return load(graph);
  };
  EXPECT_EQ(run(nest(60), {{"x", scalar(30)}}, "m0"), Numbers{30});
  EXPECT_EQ(run(nest(60), {{"x", scalar(70)}}, "m0"), Numbers{-70});
  EXPECT_HOLDS(error_of(nest(200), {{"x", scalar(1)}}, "m0"), "more than 128");
}

TEST(Conditionals, GiveADeadTensorNoValue) {
  const Model model = load(kInputs + conditional("y", "x", "positive", "Sqrt"));
  EXPECT_EQ(run(model, {{"x", scalar(9)}}, "y/then"), Numbers{3});
  EXPECT_HOLDS(error_of(model, {{"x", scalar(-9)}}, "y/then"), "in a branch that is not taken");
}

TEST(Conditionals, BlockNothingInABranchThatCannotBeTaken) {
  // The reader and the labels are outside the conditional, but only its dead side uses them.
  const std::string sides = placeholder("labels") + node("reader", "MyReader", {"labels"}) +
                            node("r", "Switch", {"reader", "mode"}) + node("train", "MyOp", {"r:1"}) +
                            node("s", "Switch", {"x", "mode"}) + node("y", "Merge", {"s", "train"});
  const std::string fixed = kInputs + constant("mode", "BOOL", "bool_val: false") + sides;
  EXPECT_EQ(run(load(fixed), {{"x", scalar(2)}}, "y"), Numbers{2});
  EXPECT_TRUE(inspect(GraphFile(fixed).path(), {}, {"y"}).blockers.empty());

  const Model fed = load(kInputs + placeholder("phase", {}, "INT32") +
                         node("mode", "Cast", {"phase"}, attr("DstT", "type: DT_BOOL")) + sides);
  EXPECT_EQ(run(fed, {{"x", scalar(2)}, {"phase", Tensor::scalar(0)}}, "y"), Numbers{2});
  EXPECT_HOLDS(error_of(fed, {{"x", scalar(2)}, {"phase", Tensor::scalar(1)}}, "y"), "2 ops on the path");
}

TEST(Conditionals, FailInAFaultyBranchOnlyIfItIsTaken) {
  const Model model = load(kInputs + conditional("y", "x", "positive", "MatrixInverse"));
  EXPECT_EQ(run(model, {{"x", scalar(-1)}}, "y"), Numbers{-1});
  EXPECT_HOLDS(error_of(model, {{"x", scalar(1)}}, "y"), "\"y/then\"");
}

}  // namespace
}  // namespace thaw::testing
