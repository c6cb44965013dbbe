// `thaw bench`.

#include "tools/bench/bench.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "session/results.h"
#include "tools/bench/baseline.h"
#include "tools/bench/bench_reports.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/tables.h"

namespace thaw::cli {
namespace {

using tools::BenchRun;
using tools::Measurement;

std::string milliseconds(double seconds) { return figure(1e3 * seconds); }

Row measurement_row(const Measurement& one) {
  const std::string name = one.engine + " " + one.version;
  if (!one.problem.empty()) return {name, replace_all(one.problem, "\n", "; ")};
  return {name,
          milliseconds(one.percentiles[50]),
          milliseconds(one.percentiles[90]),
          milliseconds(one.percentiles[99]),
          one.ratio
              ? fmt::format("{:.2f} ({:.2f}-{:.2f})", one.ratio->median, one.ratio->low, one.ratio->high)
              : "",
          figure(one.items_per_second),
          milliseconds(one.load),
          milliseconds(one.first_call),
          milliseconds(one.cold_start),
          fmt::format("{:.0f}", static_cast<double>(one.peak_memory_bytes) / 1e6),
          one.relative_error ? fmt::format("{:.1e}", *one.relative_error) : ""};
}

void print_run(const BenchRun& run) {
  fmt::print("{}; {} {}\n", printable(run.feeds), run.threads, run.threads == 1 ? "thread" : "threads");
  std::vector<Row> rows = {{"engine", "p50 ms", "p90 ms", "p99 ms", "over thaw", "items/s", "load ms",
                            "first ms", "cold ms", "peak MB", "error vs " + run.reference}};
  if (run.measurements.size() == 1 && run.reference == tools::kThaw) rows[0].back().clear();
  if (run.measurements.size() == 1) rows[0][4].clear();
  for (const Measurement& one : run.measurements) rows.push_back(measurement_row(one));
  print_table("<>>>>>>>>><", rows);
}

std::vector<int> parse_counts(const std::string& list, const char* option) {
  constexpr int kMost = 1 << 20;
  std::vector<int> counts;
  for (const std::string& word : split_at_commas(list)) {
    int& count = counts.emplace_back();
    if (std::from_chars(word.data(), word.data() + word.size(), count).ptr != word.data() + word.size() ||
        count < 1 || count > kMost) {
      fail("{} takes positive whole numbers with commas between them, not {}", option, quote(list));
    }
  }
  return counts;
}

class Bench : public Command {
 public:
  Bench() : Command("bench", "Time a model, alone or in turns with other engines") {}

  void declare(Options& options) override {
    model_.declare(options, "A model, or a case's folder");
    feeds_.declare(options);
    peers_.declare_against(options);
    options.push_back(
        {"--threads", "N,N", "Each of these; by default as many as the process may use", &threads_});
    options.push_back({"--batch", "N,N", "Each of these, made by repeating the feeds' rows", &batches_});
    options.push_back({"--rounds", "N", "How many turns each engine has; by default 10", &bench_.rounds});
    options.push_back({"--seconds", "X", "How long each turn is; by default 0.2", &bench_.turn_seconds});
    options.push_back({"--profile", "", "Show each step's time, GFLOP/s and algorithm", &profile_});
    options.push_back({"--json", "FILE", "Write the results as JSON", &json_});
    options.push_back({"--html", "FILE", "Write them as one page, with charts and the profile", &html_});
    options.push_back({"--trace", "FILE", "Write the profile as a trace for Perfetto", &trace_});
    options.push_back(
        {"--baseline", "OLD.json", "Fail if Thaw has become slower than it was then", &baseline_});
    options.push_back({"--allow", "PERCENT", "How much slower it may be; by default 10", &allowed_percent_});
    model_.declare_device(options);
    peers_.declare(options);
  }

  ExitStatus run() override {
    const io::OverwriteGuard guard =
        reserve_results({{json_, {".json"}}, {html_, {".html", ".htm"}}, {trace_, {".json"}}});
    model_.timeout_seconds = peers_.engine_options().timeout_seconds;
    const tools::BenchOptions options = bench_options();
    const std::optional<tools::BenchReport> baseline =
        baseline_.empty() ? std::nullopt : std::optional(tools::read_bench_json(baseline_));
    const tools::Case source = tools::case_of(case_source(model_, feeds_));
    const NamedTensors expected = tools::read_stored(source.expected);
    std::vector<std::string> notes;

    const tools::BenchReport report =
        tools::bench(tools::prepare_job(source, expected, notes), expected, options,
                     [](const std::string& text) { show_progress(text); });
    show_progress("");
    for (const BenchRun& run : report.runs) {
      if (&run != report.runs.data()) fmt::print("\n");
      print_run(run);
      if (profile_ && !run.profile.empty()) print_profile(run.profile);
    }
    if (!json_.empty()) io::write_file(json_, tools::bench_json(report));
    if (!html_.empty()) io::write_file(html_, tools::bench_html(report));
    if (!trace_.empty()) io::write_file(trace_, tools::trace_json(report));
    return baseline ? judge(*baseline, report) : kDone;
  }

 private:
  tools::BenchOptions bench_options() const {
    if (bench_.rounds < 1) fail("--rounds must be at least 1");
    tools::BenchOptions options = bench_;
    options.against = peers_.peers();
    options.engines = peers_.engine_options();
    options.threads = parse_counts(threads_, "--threads");
    options.batches = parse_counts(batches_, "--batch");
    options.profile = profile_ || !html_.empty() || !trace_.empty();
    if (!(options.turn_seconds >= 0 && options.turn_seconds < options.engines.timeout_seconds)) {
      fail("--seconds must be from 0 to the timeout, {:g}", options.engines.timeout_seconds);
    }
    if (!(allowed_percent_ >= 0)) fail("--allow takes a percentage that is not negative");
    return options;
  }

  ExitStatus judge(const tools::BenchReport& baseline, const tools::BenchReport& report) const {
    if (baseline.model != report.model) print_note("the baseline is of " + quote(baseline.model));
    ExitStatus status = kDone;
    fmt::print("\n");
    for (const tools::Change& change : tools::changes_since(baseline, report, allowed_percent_ / 100)) {
      fmt::print("{}: {:.2f} times the baseline's time{}{}\n", printable(change.setting), change.factor,
                 change.yardstick.empty() ? "" : ", measured against " + change.yardstick,
                 change.regressed ? "; a regression" : "");
      if (change.regressed) status = kCheckFailed;
    }
    return status;
  }

  ModelOptions model_;
  FeedOptions feeds_;
  PeerOptions peers_;
  tools::BenchOptions bench_;
  std::string threads_;
  std::string batches_;
  bool profile_ = false;
  std::string json_;
  std::string html_;
  std::string trace_;
  std::string baseline_;
  double allowed_percent_ = 10;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace thaw::cli
