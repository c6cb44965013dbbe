// The driver against simulated boards. Being slowed or paused only makes it send more jobs again.

#include <csignal>

#include "backends/fpga/pool.h"
#include "base/stop.h"
#include "devices/boards.h"
#include "devices/oracle.h"
#include "reference/interpreter.h"
#include "session/devices.h"
#include "support/errors.h"
#include "thaw/devices.h"
#include "tools/engines/compare.h"

namespace thaw::test {
namespace {

using Fault = Proxy::Fault;
using Way = Proxy::Way;

class Fpga : public testing::Test {
 protected:
  void SetUp() override {
    if (!SimulatedBoard::is_built()) GTEST_SKIP() << SimulatedBoard::kNotBuilt;
  }

  void use(std::vector<std::string> boards) {
    device_ = session::make_device({.name = "fpga",
                                    .boards = std::move(boards),
                                    .strict = true,
                                    .report = [this](const std::string& text) { reports_ += text; }});
  }

  // Checks the answer, and returns what the profile says.
  std::string run_jobs(int64_t count) {
    const DeviceCase subject{"", kAll, {numbers({1, 228, 228, count})}, [count](const ir::Values& v) {
                               return ir::Values{convolve(v[0], {5, 5, count, 1}, valid_window())};
                             }};
    const ir::GraphPtr graph = specialized(subject);
    Profile profile;
    const Tensor got = device_->compile(graph)->run(subject.arguments, &profile)[0];
    const Tensor expected = reference::run(*graph, subject.arguments)[0];
    EXPECT_EQ(
        tools::compare(got, expected, {.rtol = 0, .scaled_atol = 1e-6, .outliers_count = true}).mismatch, "");
    return profile.at(0).algorithm;
  }

  std::shared_ptr<runtime::Device> device_;
  std::string reports_;
};

TEST_F(Fpga, SendsAJobAgainAfterAnyFault) {
  struct Harm {
    Way way;
    int number;
    Fault fault;
  };
  std::vector<Harm> harms = {{Way::Request, 0, Fault::Lose},
                             {Way::Request, 203, Fault::Lose},
                             {Way::Request, 0, Fault::SwapWithNext},
                             {Way::Reply, 9, Fault::ComeFromElsewhere}};
  for (Way way : {Way::Request, Way::Reply}) {
    for (Fault fault :
         {Fault::Lose, Fault::Duplicate, Fault::SwapWithNext, Fault::FlipABit, Fault::SwapTwoWords})
      harms.push_back({way, 40, fault});
  }
  const SimulatedBoard board;
  for (const Harm& harm : harms) {
    SCOPED_TRACE(&harm - harms.data());
    const Proxy proxy(board, [&](Way way, int number) {
      return way == harm.way && number == harm.number ? harm.fault : Fault::None;
    });
    use({proxy.address()});
    EXPECT_HOLDS(run_jobs(1), "sent again");
  }
}

TEST_F(Fpga, GoesOnWhenOneOfTwoBoardsDies) {
  const SimulatedBoard doomed, other;
  std::atomic<bool> has_died = false;
  // The other board's link only serves to tell when both are in the middle of a job.
  const Proxy proxy(other, [&](Way way, int number) {
    if (way == Way::Request && number == 100 && !has_died.exchange(true)) doomed.signal(SIGKILL);
    return Fault::None;
  });
  use({doomed.address(), proxy.address()});
  run_jobs(4);
  EXPECT_TRUE(has_died);
  run_jobs(2);  // In case no job was left for it.
  EXPECT_HOLDS(reports_, "the FPGA board " + doomed.address() + " has failed");
}

TEST_F(Fpga, GoesOnWhenOneOfTwoBoardsFallsSilent) {
  const SimulatedBoard cut_off, other;
  const Proxy proxy(cut_off, [](Way, int number) { return number > 50 ? Fault::Lose : Fault::None; });
  use({proxy.address(), other.address()});
  run_jobs(3);
}

TEST_F(Fpga, WaitsForABoardThatStalls) {
  const SimulatedBoard board;
  const Proxy proxy(board, [](Way way, int number) {
    if (way == Way::Reply && number == 30) std::this_thread::sleep_for(std::chrono::milliseconds(700));
    return Fault::None;
  });
  use({proxy.address()});
  run_jobs(1);
}

TEST_F(Fpga, FailsClearlyWhenAllBoardsAreDeadAndTriesThemAgain) {
  const SimulatedBoard killed, stopped;
  fpga::Pool pool({killed.address(), stopped.address()}, nullptr, {.greetings = 2});
  killed.signal(SIGKILL);
  stopped.signal(SIGSTOP);
  fpga::Words echoed;
  const auto echo = [&] {
    pool.run(1, [&](int64_t) {
      return fpga::echo_job(fpga::kEcho, {4, 3, 2, 1}, [&](const fpga::Words& reply) { echoed = reply; });
    });
  };
  const std::string error = error_of(echo);
  EXPECT_HOLDS(error, killed.address() + " has failed");
  EXPECT_HOLDS(error, stopped.address() + " has failed: it does not answer");
  stopped.signal(SIGCONT);
  // With so little patience, a loaded machine can make a live board seem dead.
  for (int attempt = 0; attempt < 10 && echoed.empty(); ++attempt) error_of(echo);
  EXPECT_EQ(echoed, (fpga::Words{4, 3, 2, 1}));
}

TEST_F(Fpga, NeverDeliversAWrongAnswer) {
  const SimulatedBoard board;
  fpga::Pool pool({board.address()}, nullptr, {.silence = std::chrono::seconds(60), .jobs = 3});
  fpga::Job job = fpga::echo_job(fpga::kEcho, {1, 2, 3, 4}, [](const fpga::Words&) { ADD_FAILURE(); });
  job.is_right = [](auto, auto) { return false; };
  EXPECT_ERROR(pool.run(1, [&](int64_t) { return job; }),
               "3 jobs in a row failed, the last with a wrong answer");
}

TEST_F(Fpga, StopsInMidJobAndThenWorksAgain) {
  const SimulatedBoard board;
  std::atomic<bool> is_cancelled = false;
  const Proxy proxy(board, [&](Way, int number) {
    if (number == 20) is_cancelled = true;
    return Fault::None;
  });
  use({proxy.address()});
  EXPECT_NE(error_of([&] {
              run_stoppably({.cancelled = [&] { return is_cancelled.load(); }}, [&] { run_jobs(3); });
            }),
            "");
  run_jobs(1);
}

TEST_F(Fpga, IsListedForEachBoard) {
  const SimulatedBoard live, killed;
  killed.signal(SIGKILL);
  const std::vector<DeviceInfo> devices = list_devices({live.address(), killed.address()});
  EXPECT_TRUE(devices.end()[-2].usable) << devices.end()[-2].description;
  EXPECT_FALSE(devices.back().usable);
  EXPECT_HOLDS(devices.back().description, killed.address());
}

// Opening the device sends nothing.
TEST(FpgaAddresses, AreChecked) {
  const auto open = [](std::vector<std::string> boards) {
    session::make_device({.name = "fpga", .boards = boards});
  };
  EXPECT_ERROR(open({}), "--board HOST:PORT");
  for (const char* address : {"", ":1234", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:12x",
                              "::1", "127.0.0.010", "127.1:1234", "2130706433", "0x7f.0.0.1"})
    EXPECT_ERROR(open({address}), "is not a board's address");
  EXPECT_ERROR(open({"127.0.0.1", "127.0.0.1:1234"}), "127.0.0.1:1234 is named twice");
}

}  // namespace
}  // namespace thaw::test
