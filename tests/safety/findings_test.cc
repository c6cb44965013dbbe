// The kinds of fault that the fuzzers have found in graphs.

#include <cmath>

#include "import/text_graph.h"
#include "session/inspect.h"

namespace thaw::testing {
namespace {

// Any other outcome, such as a crash or another exception, fails the test.
TEST(Findings, EveryOpTakesTooFewInputsOrSaysSo) {
  const Names ops = supported_ops();
  for (const std::string type : {"FLOAT", "STRING"}) {
    for (size_t count = 0; count < 3; ++count) {
      std::string graph = constant("x", type, "", {1});
      for (const std::string& op : ops)
        graph += node("op/" + op, op, Names(count, "x"), attr("pattern", "s: 'a'"));
      const Model model = load(graph);
      ::testing::internal::CaptureStderr();
      for (const std::string& op : ops) error_of(model, {}, "op/" + op);
      ::testing::internal::GetCapturedStderr();
      if (count > 0) continue;
      for (const char* op : {"op/DecodeCSV", "op/StaticRegexFullMatch"})
        EXPECT_HOLDS(error_of(model, {}, op), "input 0 is missing");
    }
  }
}

TEST(Findings, AnImpossibleNumberOfOutputsIsNamed) {
  const Model model = load(constant("axis", "INT32", "") + constant("x", "FLOAT", "", {4}) +
                           node("parts", "Split", {"axis", "x"}, attr("num_split", "i: 4294967296")));
  EXPECT_EQ(model.outputs().size(), 1);
  EXPECT_HOLDS(error_of([&] { model.run({}); }), "num_split must lie between");
}

TEST(Findings, AHugePowerHasAnInfinitePole) {
  for (const char* op : {"Zeta", "Polygamma"}) {
    const Model model = load(number("power", 1e30) + number("q", -2) + node("y", op, {"power", "q"}));
    EXPECT_EQ(model.run({}, {"y"})["y"].data<float>()[0], INFINITY) << op;
  }
}

}  // namespace
}  // namespace thaw::testing
