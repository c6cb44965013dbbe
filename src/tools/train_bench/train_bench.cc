#include "tools/train_bench/train_bench.h"

#include "base/error.h"
#include "base/processor.h"
#include "base/shape.h"
#include "tools/bench/bench.h"
#include "train/trainer.h"

namespace thaw::train_bench {
namespace {

// A tf.function that makes variables is compiled again in its second call.
constexpr int64_t kLeastWarmUp = 2;

// A longer request could be taken for a hang.
constexpr int64_t kMostStepsAtOnce = 50;

// One engine on its way through the run.
class Contender {
 public:
  Contender(const std::string& name, const Task& task, int64_t steps_per_epoch)
      : task_(task), steps_per_epoch_(steps_per_epoch), entry_{.engine = name} {}

  const Entry& entry() const { return entry_; }

  void start(const tools::EngineOptions& options, const tools::Message& load, int64_t warm_up) {
    attempt([&] {
      entry_.version = runner_.emplace(entry_.engine, options, load, task_.options.device).version();
      entry_.warm_up_seconds = advance(warm_up);
    });
  }

  void take_turn(int64_t steps) {
    attempt([&] { entry_.step_seconds.push_back(advance(steps) / static_cast<double>(steps)); });
  }

  void finish(int64_t tested_examples) {
    attempt([&] {
      if (tested_examples > 0) entry_.test = runner_->evaluate(Part::Test, tested_examples);
      entry_.peak_memory_bytes = runner_->peak_memory_bytes();
    });
    runner_.reset();
  }

 private:
  void attempt(FunctionRef<void()> work) {
    if (!entry_.problem.empty()) return;
    try {
      work();
    } catch (const Error& error) {
      if (entry_.engine == tools::kThaw) throw;
      entry_ = {entry_.engine, entry_.version, error.what()};
      runner_.reset();
    }
  }

  // Returns the seconds of the steps, without the validation that follows each epoch.
  double advance(int64_t steps) {
    const int64_t batch = task_.options.batch, examples = task_.data.train.count();
    double seconds = 0;
    for (const int64_t end = done_ + steps; done_ < end;) {
      const int64_t first = done_ % steps_per_epoch_;
      const int64_t count = std::min({end - done_, steps_per_epoch_ - first, kMostStepsAtOnce});
      if (first == 0) order_ = train::epoch_order(task_.options, examples, done_ / steps_per_epoch_);
      const size_t size = std::min(count * batch, examples - first * batch);
      seconds += runner_->train(count, std::span(order_).subspan(first * batch, size));
      done_ += count;
      if (done_ % steps_per_epoch_ == 0 && task_.data.validation.count() > 0) validate();
    }
    return seconds;
  }

  void validate() {
    const double start = monotonic_seconds();
    entry_.validation.push_back(runner_->evaluate(Part::Validation, task_.data.validation.count()));
    entry_.validation_seconds.push_back(monotonic_seconds() - start);
  }

  const Task& task_;
  int64_t steps_per_epoch_;
  Entry entry_;
  std::optional<Runner> runner_;
  std::vector<int32_t> order_;
  int64_t done_ = 0;
};

Report empty_report(const Task& task, int64_t most_rounds) {
  const train::TrainOptions& options = task.options;
  Report report{train::to_string(task.net), tools::processor_name(), options, task.data.train.count()};
  report.steps_per_epoch = ceil_div(report.examples, options.batch);
  const int64_t all = options.epochs * report.steps_per_epoch;
  const int64_t steps = options.steps > 0 ? std::min(options.steps, all) : all;
  report.schedule = turns_of(steps, most_rounds);
  report.tested_examples = task.data.test.count();
  if (steps < report.steps_per_epoch)
    report.tested_examples = std::min(report.tested_examples, steps * options.batch);
  return report;
}

}  // namespace

Turns turns_of(int64_t steps, int64_t most_rounds) {
  if (most_rounds < 1) fail("--rounds must be at least 1");
  if (steps <= kLeastWarmUp) {
    fail(
        "a comparison needs at least {} steps, since the first {} are not timed\nask for more --steps or "
        "--epochs",
        kLeastWarmUp + 1, kLeastWarmUp);
  }
  const int64_t rounds = std::min(most_rounds, steps - kLeastWarmUp);
  const int64_t turn = std::max<int64_t>(1, steps / (rounds + 1));
  return {steps - rounds * turn, rounds, turn};
}

Report compare(Task task, const Options& options, FunctionRef<void(const std::string&)> progress) {
  for (const std::string& name : options.engines) {
    if (name != tools::kThaw) tools::check_peer(name, tools::Work::Training);
  }
  train::check_options(task.options);
  task.options.batch = std::min(task.options.batch, task.data.train.count());
  if (task.options.device.threads == 0) task.options.device.threads = available_threads();
  tools::EngineOptions confined = options.launch;
  confined.cores = task.options.device.threads;
  Report report = empty_report(task, options.rounds);
  const Turns& schedule = report.schedule;

  std::vector<Contender> all;
  const tools::Message load = load_request(task);
  for (const std::string& name : options.engines) {
    progress("warming up " + name);
    all.emplace_back(name, task, report.steps_per_epoch).start(confined, load, schedule.warm_up);
  }
  for (int64_t round = 0; round < schedule.rounds; ++round) {
    progress(fmt::format("round {} of {}", round + 1, schedule.rounds));
    for (size_t turn = 0; turn < all.size(); ++turn)
      all[(round + turn) % all.size()].take_turn(schedule.turn);
  }
  for (Contender& one : all) {
    progress("testing " + one.entry().engine);
    one.finish(report.tested_examples);
    Entry& entry = report.entries.emplace_back(one.entry());
    const Entry& first = report.entries.front();
    if (first.engine == tools::kThaw && entry.engine != tools::kThaw && entry.problem.empty())
      entry.ratio = ratio_of(entry.step_seconds, first.step_seconds);
  }
  return report;
}

}  // namespace thaw::train_bench
