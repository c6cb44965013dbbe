// `thaw check`.

#include "tools/check/check.h"

#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "session/results.h"
#include "tools/check/json.h"
#include "tools/check/reports.h"
#include "tools/cli/engine_options.h"

namespace thaw::cli {
namespace {

using tools::Case;
using tools::CheckResult;
using tools::Status;

// Prints each row as it comes, since a run may be long.
class ResultTable {
 public:
  explicit ResultTable(const std::vector<Case>& cases) {
    constexpr size_t kWidest = 56;
    for (const Case& one : cases) width_ = std::clamp(one.name.size(), width_, kWidest);
    fmt::print("{:<{}}  {:<14}  {:>7}  {:>7}\n", "case", width_, "result", "error", "seconds");
  }

  void print(const CheckResult& result) const {
    std::optional<double> error;
    for (const tools::Verdict& verdict : result.verdicts) {
      if (verdict.problem.empty()) error = std::max(error.value_or(0), verdict.comparison.relative_error);
    }
    const bool ran = result.status != Status::Skipped && result.status != Status::Unsupported;
    const std::string reason = printable(replace_all(result.reason, "\n", "; "));
    fmt::print("{:<{}}  {:<14}  {:>7}  {:>7}{}{}\n", printable(result.name), width_, name_of(result.status),
               error ? fmt::format("{:.1e}", *error) : "", ran ? fmt::format("{:.2f}", result.seconds) : "",
               reason.empty() ? "" : "  ", reason);
    for (const std::string& line : tools::details_of(result)) fmt::print("    {}\n", printable(line));
    std::fflush(stdout);
  }

 private:
  size_t width_ = 4;
};

std::string tally(const std::vector<CheckResult>& results) {
  std::map<Status, int> counts;
  for (const CheckResult& result : results) ++counts[result.status];
  std::vector<std::string> parts;
  for (const auto& [status, count] : counts) parts.push_back(fmt::format("{} {}", count, name_of(status)));
  return join(parts, "; ");
}

class Check : public Command {
 public:
  Check() : Command("check", "Compare Thaw's answers with recorded ones, or with other engines'") {}

  void declare(Options& options) override {
    model_.declare(options, "A manifest (.yaml), a case's folder, a tree of them, or a model");
    feeds_.declare(options);
    peers_.declare_against(options);
    tolerance_.declare(options);
    options.push_back({"--config", "MANIFEST", "The manifest, as tf2onnx's runner takes it", &config_});
    options.push_back({"--tests", "A,B", "Only these cases: names, folders, or patterns with *", &tests_});
    options.push_back({"--list", "", "Print the cases' names, and run nothing", &list_});
    options.push_back({"--include-disabled", "", "Run the disabled entries too", &include_disabled_});
    options.push_back(
        {"--offline", "", "Skip the entries that would have to be downloaded", &check_.offline});
    options.push_back({"--backend", "ENGINE", "The engine under test; by default thaw", &check_.backend});
    options.push_back({"--no-folding", "", "Make the kernels compute what is constant, too", &no_folding_});
    options.push_back(
        {"--save-node", "FOLDER", "Save each first wrong node there, as a small case", &check_.node_folder});
    options.push_back(
        {"--onnx-file", "FOLDER", "Keep the exports that ONNX Runtime ran", &check_.onnx_folder});
    options.push_back({"--perf", "FILE", "Write each engine's milliseconds per call, as CSV", &perf_});
    options.push_back({"--json", "FILE", "Write the results as JSON", &json_});
    options.push_back({"--junit", "FILE", "Write the results as JUnit XML", &junit_});
    options.push_back({"-q,--quiet", "", "Show only the cases that fail", &quiet_});
    peers_.declare(options);
    model_.declare_engine(options);
  }

  ExitStatus run() override {
    const io::OverwriteGuard guard =
        reserve_results({{perf_, {".csv"}}, {json_, {".json"}}, {junit_, {".xml"}}});
    model_.timeout_seconds = peers_.engine_options().timeout_seconds;
    const std::vector<Case> cases = tools::select_cases(read_cases(), tests_);
    if (list_) return list(cases);
    tools::Checker checker(check_options());

    const ResultTable table(cases);
    std::vector<CheckResult> results;
    bool ran = false;
    for (Case one : cases) {
      one.disabled &= !include_disabled_;
      const CheckResult& result = results.emplace_back(checker.check(one));
      if (!quiet_ || result.fails_the_run()) table.print(result);
      ran |= result.status != Status::Skipped && result.status != Status::Unsupported;
    }
    fmt::print("{}\n", tally(results));
    if (!perf_.empty()) io::write_file(perf_, tools::perf_csv(results));
    if (!json_.empty()) io::write_file(json_, tools::check_json(results));
    if (!junit_.empty()) io::write_file(junit_, tools::junit_xml(model_.path, results));
    if (!ran) print_note("no case ran");
    const auto is_unchecked = [](const CheckResult& result) { return result.status == Status::Unchecked; };
    if (peers_.against.empty() && std::any_of(results.begin(), results.end(), is_unchecked)) {
      print_note(
          "to check the unchecked, add --against tensorflow (or litert), or record them once with `thaw "
          "record`");
    }
    return tools::all_pass(results) ? kDone : kCheckFailed;
  }

 private:
  std::vector<Case> read_cases() {
    if (!config_.empty() && !model_.path.empty())
      fail("both --config and {} name what to check\ngive one", quote(model_.path));
    if (!config_.empty()) model_.path = config_;
    if (model_.path.empty() && model_.checkpoint.empty())
      fail("nothing to check\nname a manifest, a case's folder or a model");

    tools::CaseSource source = case_source(model_, feeds_);
    source.is_manifest = !config_.empty();
    source.model.options.fold_constants = !no_folding_;
    source.tolerance = tolerance_.parse();
    return tools::cases_of(source);
  }

  tools::CheckOptions check_options() const {
    tools::CheckOptions options = check_;
    options.engines = peers_.engine_options();
    options.against = peers_.peers();
    options.timed = !perf_.empty();
    const auto is_against = [&](const std::string& name) {
      return std::count(options.against.begin(), options.against.end(), name);
    };
    const auto is_run = [&](const std::string& name) { return options.backend == name || is_against(name); };
    if (!options.onnx_folder.empty() && is_run(tools::kOnnxRuntime) == is_run(tools::kTf2Onnx))
      fail("--onnx-file keeps the exports of one engine\nadd --backend onnxruntime, or use `thaw convert`");
    return options;
  }

  static ExitStatus list(const std::vector<Case>& cases) {
    std::vector<std::string> names(cases.size());
    std::transform(cases.begin(), cases.end(), names.begin(), [](const Case& one) { return one.name; });
    std::sort(names.begin(), names.end());
    for (const std::string& name : names) fmt::print("{}\n", printable(name));
    return kDone;
  }

  ModelOptions model_;
  FeedOptions feeds_;
  PeerOptions peers_;
  ToleranceOptions tolerance_;
  tools::CheckOptions check_;
  std::string config_;
  std::vector<std::string> tests_;
  bool list_ = false;
  bool include_disabled_ = false;
  bool no_folding_ = false;
  bool quiet_ = false;
  std::string perf_;
  std::string json_;
  std::string junit_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace thaw::cli
