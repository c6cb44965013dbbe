// Signatures over one state, and what a session remembers about lowering.

#include "session/session.h"

#include "frontends/common/excerpt.h"
#include "frontends/common/report.h"
#include "frontends/common/wiring.h"
#include "frontends/tensorflow/frontend.h"
#include "import/text_graph.h"

namespace thaw::testing {
namespace {

constexpr const char* kSavedModel = "tests/formats/fixtures/tf2";

TEST(Session, SignaturesShareTheVariables) {
  const Model model = Model::load(kSavedModel);
  const auto calls = [&] { return model.run({}, {}, {.signature = "calls"}).at("calls").item<int32_t>(); };
  EXPECT_EQ(calls(), 0);
  for (int call = 0; call < 3; ++call) model.run({}, {}, {.signature = "count"});
  EXPECT_EQ(calls(), 3);
  EXPECT_EQ(run(model, {{"x", Tensor::vector<float>({1})}}, "y"), Numbers{102});
  EXPECT_EQ(model.inputs("lookup").at(0).name, "word");
  EXPECT_EQ(model.signatures().size(), 6);
  EXPECT_HOLDS(error_of([&] { model.inputs("cont"); }), "no signature \"cont\"");
}

TEST(Session, ReachesInsideFunctionsByThePathOfCalls) {
  const std::string variable = typed({}) + attr("use_node_name_sharing", "b: false");
  const std::string tally = node("v", "VarHandleOp", {}, variable) +
                            node("set", "AssignVariableOp", {"v:resource:0", "a"}) +
                            node("twice", "Add", {"a", "a"});
  const std::string types = attr("Tin", "list { type: DT_FLOAT }") + attr("Tout", "list { type: DT_FLOAT }");
  const Model model =
      load(placeholder("x") + node("call", "StatefulPartitionedCall", {"x"}, calls("f", "f") + types) +
           library(function(
               "f", {"a"},
               tally + node("get", "ReadVariableOp", {"v:resource:0"}, attr("dtype", "type: DT_FLOAT")) +
                   node("y", "Neg", {"twice:z:0"}),
               {"y:y:0"}, {"set"})));
  EXPECT_EQ(run(model, {{"x", scalar(3)}}, "call"), Numbers{-6});
  EXPECT_EQ(run(model, {}, "call/get"), Numbers{3});
  EXPECT_EQ(run(model, {{"x", scalar(4)}}, "call/twice:0"), Numbers{8});
  EXPECT_EQ(run(model, {{"x", scalar(4)}, {"call/twice", scalar(1)}}, "call"), Numbers{-1});
  EXPECT_HOLDS(error_of(model, {}, "call/twic"), "did you mean \"call/twice\"");
}

TEST(Session, TakesTwoNamesForOneTensorIfTheirValuesAgree) {
  const Model model = load(placeholder("x") + node("y", "Neg", {"x"}));
  EXPECT_EQ(run(model, {{"x", scalar(2)}, {"x:0", scalar(2)}}, "y"), Numbers{-2});
  EXPECT_HOLDS(error_of(model, {{"x", scalar(2)}, {"x:0", scalar(3)}}, "y"), "are given different values");
}

// Counts what it is asked to lower.
class Counting final : public frontend::Frontend {
 public:
  Counting(const std::string& graph, int& count)
      : inner_(tf::open_model(GraphFile(graph).path(), {})), count_(count) {}

 private:
  struct Entry final : frontend::EntryPoint {
    Entry(std::unique_ptr<EntryPoint> inner, int& count) : inner(std::move(inner)), count(count) {}

    const std::vector<TensorSpec>& inputs() const override { return inner->inputs(); }
    const std::vector<TensorSpec>& outputs() const override { return inner->outputs(); }
    const Names& default_fetches() const override { return inner->default_fetches(); }
    Names argument_order() const override { return {}; }
    TensorSpec describe(const std::string& name) const override { return inner->describe(name); }
    TensorSpec requirement_for(const std::string& name) const override {
      return inner->requirement_for(name);
    }
    std::string recorded_pixel_range(const std::string&) const override { return ""; }
    frontend::Lowering lower(const frontend::Request& request) override {
      ++count;
      return inner->lower(request);
    }

    std::unique_ptr<EntryPoint> inner;
    int& count;
  };

  std::vector<Signature> signatures() const override { return {}; }
  std::unique_ptr<frontend::EntryPoint> open(const std::string& key) override {
    return std::make_unique<Entry>(inner_->open(key), count_);
  }
  void initialize() override { inner_->initialize(); }
  int generation() const override { return inner_->generation(); }
  frontend::Files files() const override { return {}; }
  frontend::CopyPlan copy_plan() const override { return {}; }
  Report report(const std::string&, const Names&) override { return {}; }
  ir::GraphPtr preview(const std::string&, const Names&) override { return {}; }
  std::unique_ptr<frontend::Excerpt> excerpt(const Selection&, const NamedTensors&) override { return {}; }
  std::unique_ptr<frontend::Wiring> wiring(const std::string&, const Names&) override { return {}; }
  void expect_unchanged_files() const override {}

  std::unique_ptr<Frontend> inner_;
  int& count_;
};

TEST(Session, LowersASqueezeOnceForEachPatternOfOnes) {
  int lowerings = 0;
  const std::string pairs =
      constant("pairs", "INT32", "int_val: [-1, 2]", {2}) + node("paired", "Reshape", {"x", "pairs"});
  session::Session session(
      std::make_unique<Counting>(placeholder("x", {kUnknown, kUnknown}) + pairs +
                                     node("y", "Squeeze", {"x"}) + node("z", "Squeeze", {"paired"}),
                                 lowerings),
      {});
  const auto shape_of = [&](const std::string& output, const Shape& input) {
    return session.run({{"x", Tensor::zeros(DType::F32, input)}}, {output}, {}).at(output).shape();
  };
  for (int64_t size = 2; size < 60; ++size) {
    EXPECT_EQ(shape_of("y", {size, 3}), (Shape{size, 3}));
    EXPECT_EQ(shape_of("y", {1, size}), Shape{size});
  }
  EXPECT_EQ(lowerings, 3);

  // Here a 1 follows from other sizes, so the guess is wrong, but only once.
  EXPECT_EQ(shape_of("z", {1, 4}), (Shape{2, 2}));
  EXPECT_EQ(shape_of("z", {1, 2}), Shape{2});
  const int settled = lowerings;
  EXPECT_EQ(shape_of("z", {1, 6}), (Shape{3, 2}));
  EXPECT_EQ(shape_of("z", {1, 2}), Shape{2});
  EXPECT_EQ(lowerings, settled);
}

TEST(Session, RunsAWriterOnceEvenIfAGuessWouldBeWrong) {
  const Model model = load(
      placeholder("x", {kUnknown}) + node("v", "VariableV2", {}, typed({})) + number("zero", 0) +
      number("one", 1) + node("init_all_tables", "Assign", {"v", "zero"}) +
      node("add", "AssignAdd", {"v", "one"}) + constant("pairs", "INT32", "int_val: [-1, 2]", {2}, {"^add"}) +
      node("paired", "Reshape", {"x", "pairs"}) + node("y", "Squeeze", {"paired"}));
  EXPECT_EQ(model.run({{"x", Tensor::vector<float>({1, 2})}}, {"y"}).at("y").shape(), Shape{2});
  EXPECT_EQ(run(model, {}, "v"), Numbers{1});
}

TEST(Session, SaysWhetherRowsAreIndependent) {
  const Model model = Model::load(kSavedModel);
  EXPECT_TRUE(model.has_independent_rows());
  EXPECT_TRUE(model.has_independent_rows("ordered"));
  EXPECT_FALSE(model.has_independent_rows("best"));
  EXPECT_FALSE(model.has_independent_rows("count"));
}

}  // namespace
}  // namespace thaw::testing
