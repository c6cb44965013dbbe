#pragma once

// One training run in several engines at once. They take turns, so that a change in the machine's speed falls
// on all alike.

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/statistics.h"
#include "tools/train_bench/runner.h"

namespace thaw::train_bench {

struct Options {
  std::vector<std::string> engines;  // If Thaw is among them, it comes first.
  tools::EngineOptions launch;
  int64_t rounds = 10;  // At most.
};

// The run's steps, as each engine's untimed first turn and then equal timed ones.
struct Turns {
  int64_t steps() const { return warm_up + rounds * turn; }

  int64_t warm_up = 0;
  int64_t rounds = 0;
  int64_t turn = 0;
};

Turns turns_of(int64_t steps, int64_t most_rounds);

struct Entry {
  std::string engine;
  std::string version;
  std::string problem;  // If it is not empty, there are no figures.

  std::vector<double> step_seconds;      // The mean of each round.
  std::optional<Spread> ratio;           // A peer's time over Thaw's.
  double warm_up_seconds = 0;            // Of the first turn, with any compiling.
  std::vector<train::Score> validation;  // After each whole epoch.
  std::vector<double> validation_seconds;
  std::optional<train::Score> test;
  int64_t peak_memory_bytes = 0;
};

struct Report {
  std::string net;
  std::string processor;
  train::TrainOptions options;  // With the batch and the threads that were used.
  int64_t examples = 0;
  int64_t steps_per_epoch = 0;
  int64_t tested_examples = 0;  // A run shorter than an epoch is tested on no more than it trained on.
  Turns schedule;
  std::vector<Entry> entries;
};

// Throws if Thaw fails. A peer that does gets an entry that says why.
Report compare(Task task, const Options& options, FunctionRef<void(const std::string&)> progress);

// docs/training-speed.md describes it.
std::string report_json(const Report& report);

}  // namespace thaw::train_bench
