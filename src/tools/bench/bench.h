#pragma once

// Timing engines on one model, in turns.

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/statistics.h"
#include "tools/engines/engine.h"

namespace thaw::tools {

struct BenchOptions {
  std::vector<std::string> against;
  EngineOptions engines;
  std::vector<int> threads;  // By default as many as the process may use.
  std::vector<int> batches;  // By default the feeds as they are.
  int rounds = 10;
  double turn_seconds = 0.2;  // How long each engine is timed in each round.
  bool profile = false;
};

// One engine at one setting. All times are in seconds.
struct Measurement {
  std::string engine;
  std::string version;
  std::string problem;  // If it is not empty, there are no figures.

  double load = 0;
  double first_call = 0;
  double cold_start = 0;  // From starting the process to the first result.
  int64_t peak_memory_bytes = 0;
  std::optional<double> relative_error;

  size_t calls = 0;
  std::vector<double> percentiles;  // Of all timed calls, from the 0th to the 100th.
  std::vector<double> round_medians;
  double items_per_second = 0;
  std::optional<Spread> ratio;  // A peer's time over Thaw's.
};

struct BenchRun {
  int threads = 0;
  int64_t batch = 1;
  std::string feeds;                      // Their types and shapes.
  std::string reference;                  // What the errors are measured against.
  std::vector<Measurement> measurements;  // Thaw's comes first.
  Profile profile;                        // Each step's median time.
};

struct BenchReport {
  std::string model;
  std::string device;
  std::string processor;
  int rounds = 0;
  std::vector<BenchRun> runs;
};

std::string processor_name();

// Times the job at every combination of threads and batch. `expected` may be empty. Throws if Thaw fails.
BenchReport bench(const Job& job, const NamedTensors& expected, const BenchOptions& options,
                  FunctionRef<void(const std::string&)> progress);

}  // namespace thaw::tools
