// `thaw train`.

#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "io/file.h"
#include "session/results.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/tables.h"
#include "tools/cli/train_bench.h"
#include "tools/cli/train_options.h"
#include "train/report.h"
#include "train/trainer.h"

namespace thaw::cli {
namespace {

// Short enough for 80 columns, since a line that wraps cannot be redrawn.
std::string progress_bar(const train::Trainer& trainer, const train::Progress& progress) {
  return fmt::format("epoch {} {} loss {:.4g}, accuracy {:.3f}, {} left", trainer.epochs().size(),
                     bar(static_cast<double>(progress.step) / trainer.steps_per_epoch()),
                     progress.training.loss, progress.training.accuracy, clock_time(progress.seconds_left));
}

std::string score_text(const train::Score& score) {
  return fmt::format("loss {:.4f}, accuracy {:.4f}", score.loss, score.accuracy);
}

void print_epoch(const train::Trainer& trainer) {
  const train::Epoch& epoch = trainer.epochs().back();
  const bool whole = epoch.steps == trainer.steps_per_epoch();
  fmt::print(
      "epoch {}{}: {}{}; {:.2f} s, {:.2f} ms a step\n", trainer.epochs().size(),
      whole ? "" : fmt::format(", {} of {} steps", epoch.steps, trainer.steps_per_epoch()),
      score_text(epoch.training), epoch.validation ? "; validation " + score_text(*epoch.validation) : "",
      epoch.seconds + epoch.validation_seconds, 1e3 * epoch.seconds / static_cast<double>(epoch.steps));
  std::fflush(stdout);
}

class Train : public Command {
 public:
  Train() : Command("train", "Train a net, or fine-tune a model") {}

  void declare(Options& options) override {
    training_.declare(options);
    options.push_back({"--json", "FILE", "Write the results as JSON", &json_});
    options.push_back({"--html", "FILE", "Write them as one page, with learning curves", &html_});
    options.push_back({"--cache", "FOLDER", "For downloads; by default ~/.cache/thaw", &training_.cache});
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
    const io::OverwriteGuard guard = reserve_results(result_files());
    if (bench_.wanted()) {
      if (ranks_.size() > 1 || !training_.save.empty() || !html_.empty())
        fail("a comparison cannot use --save, --html or MPI");
      return bench_.run(training_, json_);
    }
    TrainingTask task = training_.prepare(ranks_);
    if (task.options.device.threads == 0) task.options.device.threads = ranks_.fair_threads();
    if (!ranks_.leads()) task.options.device.report = [](const std::string&) {};
    train::Trainer trainer(*task.classifier, task.data, task.options, ranks_);
    train::Report report{task.title, task.options,           training_.data,
                         task.data,  trainer.weight_count(), ranks_.size()};
    if (ranks_.leads()) introduce(report, task.notes, trainer.steps_done());

    while (!trainer.finished()) {
      if (!ranks_.leads()) {
        trainer.run_epoch();
        continue;
      }
      trainer.run_epoch(
          [&](const train::Progress& progress) { show_progress(progress_bar(trainer, progress)); });
      show_progress("");
      print_epoch(trainer);
    }
    report.results.epochs = trainer.epochs();
    if (task.data.test.count() > 0 && trainer.steps_done() % trainer.steps_per_epoch() == 0)
      report.results.test = trainer.evaluate(task.data.test);
    if (!ranks_.leads()) return;

    if (report.results.test) fmt::print("test: {}\n", score_text(*report.results.test));
    if (const Profile profile = trainer.profile(); !profile.empty()) print_profile(profile);
    if (!training_.save.empty()) task.classifier->save(trainer.weights(), training_.save);
    if (!json_.empty()) io::write_file(json_, train::report_json(report));
    if (!html_.empty()) io::write_file(html_, train::report_html(report));
  }

  std::vector<ResultFile> result_files() const {
    if (!ranks_.leads()) return {};
    return {{training_.save, {}, ResultFile::Kind::SavedModel},
            {json_, {".json"}},
            {html_, {".html", ".htm"}},
            {training_.settings.checkpoint, {".npz"}, ResultFile::Kind::Resumed}};
  }

  void introduce(const train::Report& report, const std::vector<std::string>& notes,
                 int64_t steps_done) const {
    for (const std::string& note : notes) print_note(note);
    fmt::print("{}; {} weights\n{}\n{}\n", printable(report.title), report.weights,
               train::describe_data(report.data), printable(train::describe_method(report)));
    if (steps_done > 0)
      print_note(fmt::format("resuming {} after step {}", quote(report.options.checkpoint), steps_done));
    std::fflush(stdout);
  }

  TrainingOptions training_;
  TrainingBench bench_;
  train::Ranks ranks_;
  std::string json_;
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace thaw::cli
