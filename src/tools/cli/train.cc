// `thaw train`.

#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "session/results.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/tables.h"
#include "tools/cli/train_bench.h"
#include "tools/cli/train_options.h"

namespace thaw::cli {
namespace {

class Printer final : public train::Observer {
 public:
  void on_note(const std::string& text) override {
    show_progress("");
    print_note(text);
  }

  void on_features(double share_done) override { show_progress("features " + bar(share_done)); }

  void on_start(const train::Report& report) override {
    show_progress("");
    fmt::print("{}; {} weights\n{}\n{}\n", printable(report.title), report.weights,
               train::describe_data(report.data), printable(train::describe_method(report)));
    std::fflush(stdout);
  }

  // Short enough for 80 columns, since a line that wraps cannot be redrawn.
  void on_progress(const train::Report& report, const train::Progress& progress) override {
    show_progress(
        fmt::format("epoch {} {} loss {:.4g}, {} {:.3f}, {} left", progress.epoch,
                    bar(static_cast<double>(progress.step) / static_cast<double>(report.steps_per_epoch)),
                    progress.training.loss, metric_of(report.data.loss), progress.training.metric,
                    clock_time(progress.seconds_left)));
  }

  bool on_epoch(const train::Report& report) override {
    show_progress("");
    const train::Epoch& epoch = report.results.epochs.back();
    const bool is_whole = epoch.steps == report.steps_per_epoch;
    fmt::print("epoch {}{}: {}{}; {:.2f} s, {:.2f} ms a step\n", report.results.epochs.size(),
               is_whole ? "" : fmt::format(", {} of {} steps", epoch.steps, report.steps_per_epoch),
               describe_score(epoch.training, report.data.loss),
               epoch.validation ? "; validation " + describe_score(*epoch.validation, report.data.loss) : "",
               epoch.seconds + epoch.validation_seconds,
               1e3 * epoch.seconds / static_cast<double>(epoch.steps));
    std::fflush(stdout);
    return true;
  }

  void on_finish(const train::Report& report) override {
    const train::Results& results = report.results;
    if (results.kept_epoch) fmt::print("keeping the weights of epoch {}\n", *results.kept_epoch + 1);
    if (results.test) fmt::print("test: {}\n", describe_score(*results.test, report.data.loss));
    if (!report.profile.empty()) print_profile(report.profile);
  }
};

class Train : public Command {
 public:
  Train() : Command("train", "Train a net, or fine-tune a model") {}

  void declare(Options& options) override {
    training_.declare(options);
    bench_.declare(options);
  }

  ExitStatus run() override {
    ranks_ = train::Ranks::join();
    try {
      run_rank();
    } catch (const std::exception& error) {
      show_progress("");
      if (ranks_.size() == 1) throw;
      // Most errors strike every rank alike. Rank 0 then ends the others before they repeat it.
      if (!ranks_.leads()) sleep(3);
      print_error(ranks_.leads() ? error.what() : fmt::format("rank {}: {}", ranks_.rank(), error.what()));
      ranks_.abort(kBadInput);
    }
    ranks_.leave();
    return kDone;
  }

 private:
  void run_rank() {
    const train::Job job = training_.job();
    if (!bench_.wanted()) {
      Printer printer;
      train::run_job(job, printer, ranks_);
      return;
    }
    if (ranks_.size() > 1 || !job.save.empty() || !job.html.empty())
      fail("a comparison cannot use --save, --html or MPI");
    const io::OverwriteGuard guard = reserve_results({{job.json, {".json"}}});
    bench_.run(job);
  }

  TrainingOptions training_;
  TrainingBench bench_;
  train::Ranks ranks_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace thaw::cli
