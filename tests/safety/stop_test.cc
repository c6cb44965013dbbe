#include <atomic>
#include <limits>
#include <thread>

#include "import/text_graph.h"

namespace thaw::testing {
namespace {

constexpr float kNever = std::numeric_limits<float>::infinity();

// Adds 1 to a vector of zeros, while its elements are less than "end".
std::string loop(int64_t size) {
  const std::string test = constant("axis", "INT32", "int_val: 0", {}, {"^less"}) +
                           node("less", "Less", {"merge", "end/enter"}) +
                           node("all", "All", {"less", "axis"});
  const std::string frame = attr("frame_name", "s: 'f'"), invariant = frame + attr("is_constant", "b: true");
  return constant("start", "FLOAT", "float_val: 0", {size}) + number("step", 1) +
         node("enter", "Enter", {"start"}, frame) + node("end/enter", "Enter", {"end"}, invariant) +
         node("step/enter", "Enter", {"step"}, invariant) + node("merge", "Merge", {"enter", "next"}) + test +
         node("cond", "LoopCond", {"all"}) + node("switch", "Switch", {"merge", "cond"}) +
         node("body", "Add", {"switch:1", "step/enter"}) + node("next", "NextIteration", {"body"}) +
         node("exit", "Exit", {"switch"});
}

std::string stop_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::Stopped) << error.what();
    return error.what();
  }
  return "";
}

TEST(Stopping, EndsEveryKindOfLoopAndLeavesTheModelUsable) {
  // Machine code, steps of a plan, and the interpreter.
  const std::pair<const char*, int64_t> cases[] = {{"cpu", 1}, {"cpu", 100}, {"reference", 1}};
  for (const auto& [device, size] : cases) {
    const Model model = load(placeholder("end") + loop(size), {.device = {.name = device}});
    const auto endless = [&](const StopCondition& stop) {
      return stop_of([&] { model.run({{"end", scalar(kNever)}}, {"exit"}, {stop}); });
    };
    EXPECT_HOLDS(endless({.timeout_seconds = 0.02}), "timeout of 0.02 seconds");
    int questions = 0;
    EXPECT_HOLDS(endless({.cancelled = [&] { return ++questions == 3; }}), "cancelled");
    EXPECT_EQ(questions, 3);
    EXPECT_EQ(run(model, {{"end", scalar(5)}}, "exit"), Numbers(size, 5));
  }
}

TEST(Stopping, ACompiledLoopGoesOnUnharmedAfterAQuestion) {
  const Model model = load(placeholder("end") + loop(1));
  int questions = 0;
  const RunOptions options{{.cancelled = [&] { return fmt::format("{:e}", 0.1 * ++questions).empty(); }}};
  while (questions < 2) {
    ASSERT_EQ(model.run({{"end", scalar(16e6)}}, {"exit"}, options).at("exit").item<float>(), 16e6);
  }
}

TEST(Stopping, WhatTheCallbackThrowsReachesTheCaller) {
  const Model model = load(placeholder("end") + loop(1));
  const RunOptions options{{.cancelled = []() -> bool { throw std::domain_error("interrupted"); }}};
  EXPECT_THROW(model.run({{"end", scalar(kNever)}}, {"exit"}, options), std::domain_error);
}

TEST(Stopping, EndsAnEndlessInitialiser) {
  const std::string graph = number("end", kNever) + loop(3) + node("v", "VariableV2", {}, typed({3})) +
                            node("init_all_tables", "Assign", {"v", "exit"});
  EXPECT_HOLDS(stop_of([&] { load(graph, {.stop = {.timeout_seconds = 0.02}}); }), "timeout");
}

TEST(Stopping, IsNotMistakenForAFaultDuringImport) {
  // Constant folding gives up on each of these loops only after a while, and then tries the next.
  const std::string body =
      function("body", {"x"}, node("y", "Neg", {"x"}), {"y:y:0"}) +
      function("test", {"x"}, constant("yes", "BOOL", "bool_val: true"), {"yes:output:0"});
  std::string graph = number("x", 1) + library(body);
  Names loops;
  for (int i = 0; i < 200; ++i) {
    graph += node(loops.emplace_back(fmt::format("loop{}", i)), "While", {"x"},
                  calls("cond", "test") + calls("body", "body"));
  }
  const Model model = load(graph + node("y", "AddN", loops));
  int questions = 0;
  EXPECT_HOLDS(stop_of([&] { model.run({}, {"y"}, {{.cancelled = [&] { return ++questions == 1; }}}); }),
               "cancelled");
  EXPECT_EQ(questions, 1);
  EXPECT_EQ(run(model, {}, "x"), Numbers{1});
}

TEST(Stopping, EndsTheWaitBehindAnEndlessUpdate) {
  const Model model = load(placeholder("end") + loop(1) + node("v", "VariableV2", {}, typed({1})) +
                           node("set", "Assign", {"v", "exit"}));
  EXPECT_EQ(run(model, {{"end", scalar(2)}}, "set"), Numbers{2});
  std::atomic<bool> is_running = false, may_end = false;
  const auto cancelled = [&] {
    is_running = true;
    return may_end.load();
  };
  const std::jthread endless(
      [&] { stop_of([&] { model.run({{"end", scalar(kNever)}}, {"set"}, {{.cancelled = cancelled}}); }); });
  while (!is_running) std::this_thread::yield();
  EXPECT_HOLDS(stop_of([&] { model.run({{"end", scalar(3)}}, {"set"}, {{.timeout_seconds = 0.02}}); }),
               "timeout");
  may_end = true;
}

}  // namespace
}  // namespace thaw::testing
