// `thaw predict`.

#include "tools/predict/predict.h"

#include <chrono>

#include "base/error.h"
#include "io/file.h"
#include "session/results.h"
#include "tools/cli/options.h"

namespace thaw::cli {
namespace {

class Predict : public Command {
 public:
  Predict() : Command("predict", "Score files of examples, and write a row for each") {}

  void declare(Options& options) override {
    model_.declare(options);
    options.insert(
        options.end(),
        {{"INPUT", "",
          "Folders, pictures, WAV files or .txt lists of them; or .csv, .jsonl, .tfrecord, .npy or .npz "
          "files",
          &job_.inputs},
         {"--output", "OUT", "A .csv, .jsonl or .npz file", &job_.output},
         {"--keep", "COLUMNS", "Copy these columns of the data to the output", &keep_},
         {"--labels", "FILE", "Add the best class, by a file with one label a line or a class map",
          &job_.labels},
         {"--top", "N", "Write the best N classes instead of every score", &job_.top},
         {"--batch", "N", "The most examples in a call; by default what suits the model", &job_.batch},
         {"--independent-rows", "", "Cut the data into batches even if that is not proved safe",
          &job_.assume_independent_rows},
         {"--skip-bad", "", "Mark a bad row in the column \"error\", and go on", &job_.skip_bad},
         {"-i,--input", "NAME=VALUE", "Feed this value for every example", &feeds_.inputs}});
    feeds_.declare_formats(options);
    feeds_.declare_outputs(options);
    model_.declare_engine(options);
    model_.declare_timeout(options);
  }

  ExitStatus run() override {
    if (job_.inputs.empty() || job_.output.empty())
      fail("predict needs {}\nwrite thaw predict MODEL INPUT... --output OUT.csv",
           job_.inputs.empty() ? "data" : "--output");
    model_.start_timer();
    const io::OverwriteGuard guard =
        reserve_results({{job_.output, {".csv", ".jsonl", ".npz"}, ResultFile::Kind::Arrays}});
    const Model model = model_.load();
    job_.constants = feeds_.read(model);
    job_.fetches = feeds_.outputs;
    job_.device = model_.load_options().device;
    job_.reading = feeds_.read_options(&model_, job_.constants);
    for (const std::string& list : keep_) {
      for (const std::string& name : split(list, ',')) job_.reading.keep.emplace_back(io::trimmed(name));
    }
    job_.on_progress = [this](const predict::Progress& progress) { show(progress); };

    start_ = Clock::now();
    const predict::Progress done = [&] {
      const struct Eraser {
        ~Eraser() { show_progress(""); }
      } eraser;
      return predict::predict(model, job_);
    }();
    if (done.bad_rows > 0)
      print_note(fmt::format("{} bad row(s) have no results; the column \"error\" says why", done.bad_rows));
    fmt::print("wrote {} row{} to {}\n", done.rows, done.rows == 1 ? "" : "s", printable(job_.output));
    return kDone;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void show(const predict::Progress& progress) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    if (seconds < shown_at_ + 0.1 || progress.share == 0) return;
    shown_at_ = seconds;
    show_progress(fmt::format("{} {} rows, {:.0f} a second, {} left", bar(progress.share), progress.rows,
                              progress.rows / seconds, clock_time(seconds * (1 / progress.share - 1))));
  }

  ModelOptions model_;
  FeedOptions feeds_;
  std::vector<std::string> keep_;
  predict::Job job_;
  Clock::time_point start_;
  double shown_at_ = 0;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace thaw::cli
