#include "tools/check/check.h"

#include <fnmatch.h>

#include <filesystem>

#include "base/error.h"
#include "base/statistics.h"
#include "base/text.h"
#include "export/onnx.h"
#include "io/download.h"
#include "io/file.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"

namespace thaw::tools {
namespace {

constexpr const char* kExpected = "expected";
constexpr double kTimedSeconds = 1;

bool matches(const std::string& name, const std::string& pattern) {
  const std::string trimmed = pattern.ends_with('/') ? pattern.substr(0, pattern.size() - 1) : pattern;
  return name == pattern || fnmatch(trimmed.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
}

// A case's name is text from a file: as a file's name, it must not lead anywhere.
std::string file_name_for(const std::string& name) {
  return (name.empty() || name.starts_with('.') ? "_" : "") + replace_all(printable(name), "/", "_");
}

Oracle recorded_oracle(const Case& source) {
  Oracle oracle{.name = "an earlier recording", .untyped = source.tolerance.untyped};
  NamedTensors all = read_stored(source.intermediates);
  for (const auto& entry : all) oracle.tensors.push_back(entry.first);
  oracle.fetch = [all = std::move(all)](const std::vector<std::string>&) { return all; };
  return oracle;
}

Oracle live_oracle(Engine& peer, const Job& job) {
  const auto fetch = [&](const std::vector<std::string>& tensors) {
    peer.load(job);  // Resets a model that has state.
    return peer.run(tensors).outputs;
  };
  return {.name = std::string(title_of_oracle(peer.name())), .tensors = peer.intermediates(), .fetch = fetch};
}

void conclude(CheckResult& result) {
  result.status = Status::Unchecked;
  for (const Verdict& verdict : result.verdicts) {
    if (!verdict.problem.empty()) continue;
    if (!verdict.comparison.matches()) {
      const std::string against = verdict.reference == kExpected ? "" : "against " + verdict.reference + ", ";
      result.status = Status::Failed;
      result.reason = against + verdict.comparison.mismatch;
      return;
    }
    result.status = Status::Passed;
  }
  if (result.status == Status::Unchecked) result.reason = "nothing was compared";
}

}  // namespace

const char* name_of(Status status) {
  constexpr const char* kNames[] = {"passed", "failed", "ran, unchecked", "skipped", "unsupported"};
  return kNames[static_cast<int>(status)];
}

std::vector<Case> select_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return cases;
  const auto matches_any = [&](const std::string& pattern) {
    return std::any_of(cases.begin(), cases.end(),
                       [&](const Case& one) { return matches(one.name, pattern); });
  };
  std::vector<std::string> wanted;
  for (const std::string& joined : patterns) {
    // Some names have commas in them.
    for (const std::string& pattern : matches_any(joined) ? std::vector{joined} : split(joined, ',')) {
      if (!matches_any(pattern)) fail("no case matches {}\n--list shows their names", quote(pattern));
      wanted.push_back(pattern);
    }
  }
  std::vector<Case> chosen;
  for (const Case& one : cases) {
    const auto is_match = [&](const std::string& pattern) { return matches(one.name, pattern); };
    if (std::none_of(wanted.begin(), wanted.end(), is_match)) continue;
    chosen.push_back(one);
    if (std::find(wanted.begin(), wanted.end(), one.name) != wanted.end()) {
      chosen.back().disabled = false;
      chosen.back().opsets.clear();
    }
  }
  return chosen;
}

bool all_pass(const std::vector<CheckResult>& results) {
  return std::ranges::none_of(results, &CheckResult::fails_the_run) &&
         std::ranges::count(results, Status::Passed, &CheckResult::status) > 0;
}

Checker::Checker(CheckOptions options)
    : options_(std::move(options)), backend_(options_.backend, options_.engines) {
  for (const std::string& name : options_.against) {
    if (name == backend_.name()) fail("{} would be compared with itself\nleave it out of --against", name);
    peers_.emplace_back(name, options_.engines);
  }
}

std::string Checker::reason_to_skip(const Case& source) const {
  if (source.disabled) return "disabled";
  if (options_.backend != kOnnxRuntime && options_.backend != kTf2Onnx) return "";
  const int opset = options_.engines.opset != 0 ? options_.engines.opset : onnx::kDefaultOpset;
  for (const OpsetRange& range : source.opsets) {
    if (range.domain != "onnx") return "needs the ONNX domain " + quote(range.domain);
    if (opset < range.min || opset > range.max ||
        std::count(range.excluded.begin(), range.excluded.end(), opset)) {
      return fmt::format("its opset_constraints rule out opset {}", opset);
    }
  }
  return "";
}

CheckResult Checker::check(Case source) {
  const double start = monotonic_seconds();
  CheckResult result{.name = source.name, .status = Status::Skipped, .reason = reason_to_skip(source)};
  if (!result.reason.empty()) return result;
  if (!source.unsupported.empty()) return {source.name, Status::Unsupported, source.unsupported};
  try {
    if (!source.download.url.empty()) {
      const std::string& cache = options_.engines.cache;
      if (options_.offline && !is_downloaded(source.download, cache)) {
        return {source.name, Status::Skipped, "not downloaded, and --offline was given"};
      }
      const std::string folder = download(source.download, cache);
      source.model.path = io::path_inside(folder, source.model.path);
      std::string& checkpoint = source.model.options.checkpoint;
      if (!checkpoint.empty()) checkpoint = io::path_inside(folder, checkpoint);
    }
    run(source, result);
  } catch (const std::exception& error) {
    result.status = Status::Failed;
    result.reason = error.what();
  }
  result.seconds = monotonic_seconds() - start;
  return result;
}

NamedTensors Checker::run_engine(Engine& engine, const Job& job, CheckResult& result) const {
  engine.load(job);
  if (engine.has_export() && !options_.onnx_folder.empty()) {
    std::filesystem::create_directories(options_.onnx_folder);
    engine.keep_export(fmt::format("{}/{}.onnx", options_.onnx_folder, file_name_for(result.name)));
  }
  NamedTensors outputs = engine.run().outputs;
  if (options_.timed) result.call_seconds[engine.name()] = quantile(engine.time(kTimedSeconds), 0.5);
  engine.pause();
  return outputs;
}

void Checker::run(const Case& source, CheckResult& result) {
  const NamedTensors expected = read_stored(source.expected);
  const Job job = prepare_job(source, expected, result.notes);
  const NamedTensors got = run_engine(backend_, job, result);
  const bool is_narrow = job.model.options.device.precision != Precision::Float32;
  const auto judge = [&](const NamedTensors& reference) {
    if (is_narrow && result.verdicts.size() == 1)
      std::ranges::move(top_class_agreements(got, reference), std::back_inserter(result.notes));
    result.verdicts.back().comparison = compare(got, reference, source.tolerance);
  };
  if (!expected.empty()) {
    result.verdicts.push_back({kExpected});
    judge(expected);
  }

  const auto is_generated = [](const DescribedInput& input) { return !input.generator.empty(); };
  const bool made_up =
      !job.feeds.empty() && (source.has_made_up_feeds || std::ranges::any_of(source.inputs, is_generated));
  for (Engine& peer : peers_) {
    if (source.skip_tensorflow && (peer.name() == kTensorFlow || peer.name() == "xla")) {
      result.notes.push_back(fmt::format("{} is not run, because of skip_tensorflow", peer.name()));
      continue;
    }
    Verdict& verdict = result.verdicts.emplace_back(Verdict{peer.name()});
    try {
      judge(run_engine(peer, job, result));
      if (got.empty())
        verdict.problem = "the fetched nodes have no values; fetch a tensor with -o";
      else if (made_up && verdict.comparison.is_vacuous())
        verdict.problem = kVacuousComparison;
    } catch (const Error& error) {
      verdict.problem = error.what();
    }
  }
  result.waived = !peers_.empty() && result.verdicts.empty();
  conclude(result);
  if (result.status != Status::Failed || backend_.name() != kThaw) return;
  // The first wrong node would only be the first product.
  if (is_narrow) return result.notes.push_back("if that error is acceptable at this precision, give --atol");
  try {
    trace(source, job, result);
  } catch (const Error& error) {
    result.notes.push_back(fmt::format("the search for the first wrong node failed: {}", error.what()));
  }
}

void Checker::trace(const Case& source, const Job& job, CheckResult& result) {
  std::optional<Oracle> oracle;
  if (!source.intermediates.empty()) oracle = recorded_oracle(source);
  for (Engine& peer : peers_) {
    const auto disagrees = [&](const Verdict& verdict) {
      return verdict.reference == peer.name() && !verdict.comparison.matches();
    };
    if (!oracle && is_oracle(peer.name()) &&
        std::any_of(result.verdicts.begin(), result.verdicts.end(), disagrees)) {
      oracle = live_oracle(peer, job);
    }
  }
  if (!oracle) return;
  const std::string folder =
      options_.node_folder.empty() ? "" : options_.node_folder + "/" + file_name_for(result.name);
  result.divergence = find_divergence(backend_, job, *oracle, source.tolerance, folder);
  if (!result.divergence) result.notes.emplace_back("no node is off by more than 1e-4 of its tensor's scale");
}

}  // namespace thaw::tools
