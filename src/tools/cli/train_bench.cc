#include "tools/cli/train_bench.h"

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "tools/cli/tables.h"
#include "tools/train_bench/train_bench.h"
#include "train/task.h"

namespace thaw::cli {
namespace {

Row entry_row(const train_bench::Entry& entry, int64_t steps_per_epoch) {
  const std::string name = entry.engine + " " + entry.version;
  if (!entry.problem.empty()) return {name, replace_all(entry.problem, "\n", "; ")};
  const Spread step = spread_of(entry.step_seconds);
  const std::optional<Spread>& ratio = entry.ratio;
  return {
      name,
      figure(step.median * static_cast<double>(steps_per_epoch)),
      fmt::format("{} ({}-{})", figure(1e3 * step.median), figure(1e3 * step.low), figure(1e3 * step.high)),
      ratio ? fmt::format("{:.2f} ({:.2f}-{:.2f})", ratio->median, ratio->low, ratio->high) : "",
      entry.validation.empty() ? "" : figure(quantile(entry.validation_seconds, 0)),
      fmt::format("{:.0f}", static_cast<double>(entry.peak_memory_bytes) / 1e6),
      entry.test ? fmt::format("{:.4f}", entry.test->loss) : "",
      entry.test ? fmt::format("{:.4f}", entry.test->metric) : ""};
}

void print_report(const train_bench::Report& report) {
  const train_bench::Turns& schedule = report.schedule;
  fmt::print("{}\nbatch {}, threads {}, Thaw on {}; {} steps to an epoch\n", report.net, report.options.batch,
             report.options.device.threads, printable(report.options.device.name), report.steps_per_epoch);
  fmt::print("{} steps: {} to warm up, then {} x {} in turns; tested on {} examples\n", schedule.steps(),
             schedule.warm_up, schedule.rounds, schedule.turn, report.tested_examples);
  std::vector<Row> rows = {
      {"engine", "s/epoch", "ms/step", "over thaw", "validation s", "peak MB", "test loss", "accuracy"}};
  for (const train_bench::Entry& entry : report.entries)
    rows.push_back(entry_row(entry, report.steps_per_epoch));
  print_table("<>>>>>>>", rows);
}

}  // namespace

void TrainingBench::declare(Options& options) {
  options.push_back({"--against", "ENGINES",
                     "Train in turns with any of keras,keras-xla,tensorlayer,tflearn,pytorch,pytorch-compile",
                     &peers_.against});
  options.push_back({"--rounds", "N", "How many timed turns each engine has; by default 10", &rounds_});
  options.push_back({"--only", "ENGINES", "As --against, but Thaw takes part only if it is named", &only_});
  peers_.declare(options);
  std::erase_if(options, [&](const Option& option) {  // The command has this one already.
    return option.target == Option::Target(&peers_.engines.cache);
  });
}

bool TrainingBench::wanted() const {
  const bool wanted = !peers_.against.empty() || only_;
  if (!wanted && rounds_ >= 0) fail("--rounds needs --against");
  return wanted;
}

std::vector<std::string> TrainingBench::engines() const {
  if (only_ && !peers_.against.empty()) fail("give --against or --only, not both");
  std::vector<std::string> names = only_ ? split_at_commas(*only_) : peers_.peers();
  if (names.empty()) fail("no engine is named to train with");
  if (std::erase(names, tools::kThaw) > 0 || !only_) names.insert(names.begin(), tools::kThaw);
  return names;
}

void TrainingBench::run(const train::Job& job) const {
  if (!job.net) fail("--against needs --net: the peers cannot train a loaded model");
  if (job.profile || !job.resume.empty()) fail("a comparison cannot use --profile or --resume");
  train_bench::Options options{engines(), peers_.engine_options()};
  options.launch.cache = job.cache;
  if (rounds_ >= 0) options.rounds = rounds_;

  const train::Task task = train::prepare_task(job, {}, print_note);
  const train::TrainOptions& method = task.options;
  if (task.data.loss != train::Loss::CrossEntropy || method.optimizer.weight_decay > 0 ||
      method.optimizer.cosine_steps > 0 || !method.class_weights.empty() || method.augmentation.is_wanted() ||
      method.patience > 0) {
    fail(
        "the peers train only with the cross-entropy, and plain Adam or SGD\n"
        "leave out --loss, AdamW, --weight-decay, --schedule, --class-weights, --flip, --crop and "
        "--patience");
  }
  const train::Net net = train::parse_net(*job.net, task.data.inputs[0].shape, task.data.width);
  const train_bench::Report report = train_bench::compare(
      {net, task.data, task.options}, options, [](const std::string& text) { show_progress(text); });
  show_progress("");
  print_report(report);
  if (!job.json.empty()) io::write_file(job.json, train_bench::report_json(report));
}

}  // namespace thaw::cli
