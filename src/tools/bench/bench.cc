#include "tools/bench/bench.h"

#include <unistd.h>

#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/processor.h"
#include "base/text.h"
#include "io/file.h"
#include "thaw/devices.h"
#include "tools/check/job.h"

namespace thaw::tools {
namespace {

using Progress = FunctionRef<void(const std::string&)>;

// The feeds whose first size the model leaves open.
std::vector<std::string> batched_feeds(const Job& job) {
  const Model model = load_to_describe(job.model);
  std::vector<std::string> names;
  for (const auto& [name, value] : job.feeds) {
    const std::optional<Shape> shape = model.describe(name).shape;
    if (value.rank() > 0 && value.size() > 0 && (!shape || (!shape->empty() && shape->front() == kUnknown))) {
      names.push_back(name);
    }
  }
  return names;
}

// Repeats or drops rows.
Tensor with_batch(const Tensor& tensor, int64_t batch) {
  Shape shape = tensor.shape();
  shape[0] = batch;
  Tensor result(tensor.dtype(), shape);
  for (int64_t done = 0; done < result.size(); done += tensor.size()) {
    const int64_t count = std::min(tensor.size(), result.size() - done);
    if (is_plain(tensor.dtype())) {
      std::memcpy(result.bytes() + done * size_of(tensor.dtype()), tensor.bytes(),
                  count * size_of(tensor.dtype()));
    } else {
      std::copy_n(tensor.data<std::string>(), count, result.data<std::string>() + done);
    }
  }
  return result;
}

std::string describe_feeds(const NamedTensors& feeds) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : feeds) parts.push_back(fmt::format("{} {}", name, type_text(value)));
  return parts.empty() ? "no inputs" : join(parts, ", ");
}

// One engine on its way through the rounds. Only one at a time is awake.
class Contender {
 public:
  Contender(const std::string& name, const EngineOptions& options) : engine_(name, options) {
    result_.engine = name;
  }

  const Measurement& result() const { return result_; }
  const NamedTensors& outputs() const { return outputs_; }
  bool in_the_race() const { return result_.problem.empty(); }

  void start(const Job& job, double warm_up_seconds) {
    attempt([&] {
      const Engine::Loaded loaded = engine_.load(job);
      Engine::Result first = engine_.run();
      result_.version = loaded.version;
      result_.load = loaded.seconds;
      result_.first_call = first.seconds;
      result_.cold_start = first.finish - loaded.process_start;
      outputs_ = std::move(first.outputs);
      latest_ = engine_.time(warm_up_seconds).back();
    });
  }

  void take_turn(double seconds) {
    attempt([&] {
      // The others have emptied the caches. That does not show in a call as long as the whole turn.
      if (latest_ < seconds) engine_.time(seconds / 10);
      const std::vector<double> calls = engine_.time(seconds);
      calls_.insert(calls_.end(), calls.begin(), calls.end());
      result_.round_medians.push_back(latest_ = quantile(calls, 0.5));
      result_.peak_memory_bytes = engine_.peak_memory_bytes();
    });
  }

  Measurement finish(int64_t batch, const NamedTensors* reference) {
    if (!in_the_race()) return {result_.engine, result_.version, result_.problem};
    std::sort(calls_.begin(), calls_.end());
    result_.calls = calls_.size();
    for (int percent = 0; percent <= 100; ++percent)
      result_.percentiles.push_back(quantile(calls_, percent / 100.0));
    result_.items_per_second =
        batch * static_cast<double>(calls_.size()) / std::accumulate(calls_.begin(), calls_.end(), 0.0);
    if (reference && reference != &outputs_) {
      result_.relative_error = compare(outputs_, *reference, {.untyped = true}).relative_error;
    }
    return result_;
  }

 private:
  void attempt(FunctionRef<void()> step) {
    if (!in_the_race()) return;
    try {
      step();
      engine_.pause();
    } catch (const Error& error) {
      if (engine_.name() == kThaw) throw;
      result_.problem = error.what();
      engine_.pause();
    }
  }

  Engine engine_;
  Measurement result_;
  NamedTensors outputs_;
  std::vector<double> calls_;
  double latest_ = 0;
};

// The format's oracle if it ran, or else what the case expects, or else Thaw.
std::pair<std::string, const NamedTensors*> choose_reference(const std::vector<Contender>& all,
                                                             const NamedTensors& expected) {
  for (const Contender& one : all) {
    if (is_oracle(one.result().engine) && one.in_the_race()) return {one.result().engine, &one.outputs()};
  }
  if (!expected.empty()) return {"expected", &expected};
  return {kThaw, &all.front().outputs()};
}

void time_engines(const Job& job, const NamedTensors& expected, const BenchOptions& options, BenchRun& run,
                  Progress progress) {
  EngineOptions confined = options.engines;
  confined.cores = run.threads;
  std::vector<Contender> all;
  all.emplace_back(kThaw, confined);
  for (const std::string& name : options.against) all.emplace_back(name, confined);
  for (Contender& one : all) {
    progress("loading in " + one.result().engine);
    one.start(job, options.turn_seconds);
  }
  for (int round = 0; round < options.rounds; ++round) {
    progress(fmt::format("round {} of {}", round + 1, options.rounds));
    for (size_t turn = 0; turn < all.size(); ++turn)
      all[(round + turn) % all.size()].take_turn(options.turn_seconds);
  }

  const auto [name, reference] = choose_reference(all, expected);
  run.reference = name;
  for (Contender& one : all) {
    Measurement& added = run.measurements.emplace_back(one.finish(run.batch, reference));
    if (one.in_the_race() && added.engine != kThaw) {
      added.ratio = ratio_of(added.round_medians, run.measurements.front().round_medians);
    }
  }
}

Profile measure_profile(const Job& job, double seconds) {
  constexpr size_t kFewestRuns = 5, kMostRuns = 200;
  const Model model = Model::load(job.model.path, job.model.options);
  model.run(job.feeds, job.outputs, {job.model.options.stop});
  std::vector<Profile> runs;
  const double deadline = monotonic_seconds() + seconds;
  while (runs.size() < kFewestRuns || (runs.size() < kMostRuns && monotonic_seconds() < deadline)) {
    model.run(job.feeds, job.outputs, {.profile = &runs.emplace_back()});
  }
  return median_profile(runs);
}

}  // namespace

std::string processor_name() {
  constexpr const char* kPath = "/proc/cpuinfo";
  for (const std::string& line : split(access(kPath, R_OK) == 0 ? io::read_file(kPath) : "", '\n')) {
    if (line.starts_with("model name")) return split(line, ':').back();
  }
  return "an unknown processor";
}

BenchReport bench(const Job& given, const NamedTensors& expected, const BenchOptions& options,
                  Progress progress) {
  const std::vector<std::string> batched = batched_feeds(given);
  if (!options.batches.empty() && batched.empty()) {
    fail("no input of this model has an open batch size\nleave out --batch");
  }
  const int own_batch = batched.empty() ? 1 : static_cast<int>(given.feeds.at(batched.front()).dim(0));
  BenchReport report{given.model.path, given.model.options.device.name, processor_name(), options.rounds};
  if (const Precision precision = given.model.options.device.precision; precision != Precision::Float32)
    report.device += fmt::format(" in {}", name_of(precision));
  for (int batch : options.batches.empty() ? std::vector{own_batch} : options.batches) {
    Job job = given;
    job.fixed_shapes = true;
    if (batch != own_batch) {
      for (const std::string& name : batched) job.feeds[name] = with_batch(given.feeds.at(name), batch);
    }
    for (int threads : options.threads.empty() ? std::vector{available_threads()} : options.threads) {
      job.model.options.device.threads = threads;
      BenchRun& run = report.runs.emplace_back(BenchRun{threads, batch, describe_feeds(job.feeds)});
      time_engines(job, batch == own_batch ? expected : NamedTensors(), options, run, progress);
      if (options.profile) run.profile = measure_profile(job, options.rounds * options.turn_seconds / 2);
    }
  }
  return report;
}

}  // namespace thaw::tools
