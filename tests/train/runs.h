#pragma once

// Running `thaw train`, alone and under MPI.

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "io/file.h"
#include "io/npy.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace thaw::train {

namespace fs = std::filesystem;
using Json = nlohmann::json;

inline constexpr const char* kBars = "tests/train/fixtures/bars.npz";
inline constexpr const char* kSmall = "INPUT + FC-6 + DP-0.25 + OUTPUT";

class Runs : public test::ScratchFolder {
 protected:
  // Its 100 training examples make 6 whole batches and a short one.
  static std::string arguments(const std::string& net, const std::string& options) {
    return fmt::format("train --net '{}' --data {} --batch 16 --threads 1 {}", net, kBars, options);
  }

  pid_t start(const std::string& command) const {
    const std::string line = fmt::format("exec {} >{} 2>{}", command, path("out"), path("err"));
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
    return child;
  }

  int status_of(const std::string& command) const {
    int status = 0;
    waitpid(start(command), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // Leaves the checkpoint NAME.npz, and gives the report.
  Json run(const std::string& name, const std::string& net, const std::string& options,
           const std::string& launcher = "") const {
    const std::string files = fmt::format("--resume {0}.npz --json {0}.json ", path(name));
    EXPECT_EQ(status_of(fmt::format("{} {} {}", launcher, THAW_PROGRAM, arguments(net, files + options))), 0)
        << read("err");
    return Json::parse(read(name + ".json"));
  }

  std::string refusal(const std::string& net, const std::string& options) const {
    EXPECT_EQ(status_of(THAW_PROGRAM " " + arguments(net, options)), 2) << options;
    return read("err");
  }

  // The largest, over the weights and the optimiser's state.
  double difference(const std::string& a, const std::string& b) const {
    const auto others = io::read_npz(path(b + ".npz"));
    double largest = 0;
    for (const auto& [name, tensor] : io::read_npz(path(a + ".npz"))) {
      if (name.find('/') == std::string::npos) continue;
      const std::vector<double> these = to_doubles(tensor), those = to_doubles(others.at(name));
      for (size_t i = 0; i < these.size(); ++i) {
        EXPECT_TRUE(std::isfinite(these[i] - those[i])) << name;
        largest = std::max(largest, std::abs(these[i] - those[i]));
      }
    }
    return largest;
  }

  static void expect_same_scores(const Json& a, const Json& b, double tolerance) {
    const Json these = a.flatten(), those = b.flatten();
    ASSERT_EQ(these.size(), those.size());
    for (const auto& [key, value] : these.items()) {
      if (!key.ends_with("loss") && !key.ends_with("accuracy")) continue;
      EXPECT_NEAR(value.get<double>(), those.at(key).get<double>(), tolerance) << key;
    }
  }
};

class MpiRuns : public Runs {
 protected:
  void SetUp() override {
#ifdef THAW_MPI_LAUNCHER
    launcher_ = "tests/train/on_loopback.sh " THAW_MPI_LAUNCHER;
#else
    GTEST_SKIP() << "MPI was not found";
#endif
  }

  std::string launcher_;
};

}  // namespace thaw::train
