#include "harness/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/file.h"

namespace thaw::harness {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;

// A node's name need not be valid UTF-8.
std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + (indent < 0 ? "" : "\n");
}

void read_versioned(const std::string& path, const char* what, FunctionRef<void(const Json&)> read) {
  try {
    const Json json = Json::parse(formats::read_text_file(path));
    if (const int version = json.at("version"); version > kVersion) {
      fail("{} has version {}, and this Thaw reads up to {}\nupgrade Thaw", quote(path), version, kVersion);
    }
    read(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{} is not {}: {}", quote(path), what, message.substr(message.find("] ") + 2));
  }
}

// JSON has no infinity.
double finite(double error) { return std::isfinite(error) ? error : std::numeric_limits<double>::max(); }

Json verdict_json(const Verdict& verdict) {
  Json json{{"reference", verdict.reference}};
  if (!verdict.problem.empty()) {
    json["problem"] = verdict.problem;
    return json;
  }
  json["matches"] = verdict.comparison.matches();
  json["relative_error"] = finite(verdict.comparison.relative_error);
  if (!verdict.comparison.matches()) json["mismatch"] = verdict.comparison.mismatch;
  return json;
}

Json measurement_json(const Measurement& one) {
  Json json{{"engine", one.engine}, {"version", one.version}};
  if (!one.problem.empty()) {
    json["problem"] = one.problem;
    return json;
  }
  json["load_seconds"] = one.load;
  json["first_call_seconds"] = one.first_call;
  json["cold_start_seconds"] = one.cold_start;
  json["peak_memory_bytes"] = one.peak_memory_bytes;
  if (one.relative_error) json["relative_error"] = finite(*one.relative_error);
  json["calls"] = one.calls;
  for (int percent : {50, 90, 99}) json[fmt::format("p{}_seconds", percent)] = one.percentiles.at(percent);
  json["items_per_second"] = one.items_per_second;
  if (one.ratio)
    json["ratio"] = {{"low", one.ratio->low}, {"median", one.ratio->median}, {"high", one.ratio->high}};
  json["round_medians"] = one.round_medians;
  json["percentiles"] = one.percentiles;
  return json;
}

Json step_json(const StepProfile& step) {
  Json json{{"name", step.name}, {"op", step.op}, {"algorithm", step.algorithm}, {"result", step.result}};
  json["flops"] = step.flops;
  json["seconds"] = step.seconds;
  return json;
}

BenchRun read_run(const Json& json, const std::string& path) {
  BenchRun run{.threads = json.at("threads"), .feeds = json.at("feeds")};
  for (const Json& engine : json.at("engines")) {
    if (engine.contains("problem")) continue;
    Measurement& one = run.measurements.emplace_back(Measurement{engine.at("engine"), engine.at("version")});
    engine.at("round_medians").get_to(one.round_medians);
    if (one.round_medians.empty() ||
        one.round_medians.size() != run.measurements.front().round_medians.size() ||
        quantile(one.round_medians, 0) <= 0) {
      fail("{} lacks the time of some rounds of {}", quote(path), quote(one.engine));
    }
  }
  if (run.measurements.empty() || run.measurements.front().engine != kThaw)
    fail("{} has no times of Thaw", quote(path));
  return run;
}

}  // namespace

std::string json_string(const std::string& text) { return text_of(text, -1); }

std::string case_json(const Recording& recording) {
  const LoadOptions& options = recording.model.options;
  Json json{{"version", kVersion}, {"model", recording.model.path}};
  if (!options.checkpoint.empty()) json["checkpoint"] = options.checkpoint;
  if (!options.signature.empty()) json["signature"] = options.signature;
  if (options.tags) json["tags"] = *options.tags;
  json["recorded_with"] = recording.recorded_with;
  json["rtol"] = recording.tolerance.rtol;
  json["atol"] = recording.tolerance.atol;
  json["scaled_atol"] = recording.tolerance.scaled_atol;
  return text_of(json);
}

Recording read_case_json(const std::string& path) {
  Recording recording;
  read_versioned(path, "a recorded case", [&](const Json& json) {
    json.at("model").get_to(recording.model.path);
    recording.model.options.checkpoint = json.value("checkpoint", "");
    recording.model.options.signature = json.value("signature", "");
    if (json.contains("tags")) json.at("tags").get_to(recording.model.options.tags.emplace());
    recording.recorded_with = json.value("recorded_with", "");
    Tolerance& tolerance = recording.tolerance;
    tolerance.rtol = json.value("rtol", tolerance.rtol);
    tolerance.atol = json.value("atol", tolerance.atol);
    tolerance.scaled_atol = json.value("scaled_atol", tolerance.scaled_atol);
  });
  return recording;
}

std::string check_json(const std::vector<CheckResult>& results) {
  Json json{{"version", kVersion}, {"cases", Json::array()}};
  for (const CheckResult& result : results) {
    Json one{{"name", result.name}, {"status", name_of(result.status)}};
    if (!result.reason.empty()) one["reason"] = result.reason;
    one["seconds"] = result.seconds;
    one["notes"] = result.notes;
    one["comparisons"] = Json::array();
    for (const Verdict& verdict : result.verdicts) one["comparisons"].push_back(verdict_json(verdict));
    if (const std::optional<Divergence>& found = result.divergence) {
      Json& node =
          one["divergence"] = {{"tensor", found->tensor}, {"op", found->op}, {"inputs", found->inputs}};
      node["mismatch"] = found->comparison.mismatch;
      node["relative_error"] = finite(found->comparison.relative_error);
      node["only_when_fused"] = found->only_when_fused;
    }
    json["cases"].push_back(one);
  }
  return text_of(json);
}

std::string bench_json(const BenchReport& report) {
  Json json{{"version", kVersion}, {"model", report.model}, {"device", report.device}};
  json["processor"] = report.processor;
  json["rounds"] = report.rounds;
  for (const BenchRun& run : report.runs) {
    Json one{
        {"threads", run.threads}, {"batch", run.batch}, {"feeds", run.feeds}, {"reference", run.reference}};
    for (const Measurement& measurement : run.measurements)
      one["engines"].push_back(measurement_json(measurement));
    for (const StepProfile& step : run.profile) one["profile"].push_back(step_json(step));
    json["runs"].push_back(one);
  }
  return text_of(json);
}

BenchReport read_bench_json(const std::string& path) {
  BenchReport report;
  read_versioned(path, "a report of `thaw bench --json`", [&](const Json& json) {
    json.at("model").get_to(report.model);
    for (const Json& run : json.at("runs")) report.runs.push_back(read_run(run, path));
  });
  if (report.runs.empty()) fail("{} has no runs", quote(path));
  return report;
}

std::string trace_json(const BenchReport& report) {
  Json events = Json::array();
  int track = 0;
  for (const BenchRun& run : report.runs) {
    Json title{{"name", "thread_name"}, {"ph", "M"}, {"pid", 1}, {"tid", ++track}};
    title["args"]["name"] = fmt::format("batch {}, {} threads", run.batch, run.threads);
    events.push_back(title);
    // The times are medians, not those of one run, so the steps are laid end to end.
    int64_t nanoseconds = 0;
    for (const StepProfile& step : run.profile) {
      const int64_t length = std::llround(step.seconds * 1e9);
      Json event{{"name", step.name}, {"cat", step.op}, {"ph", "X"}, {"pid", 1}, {"tid", track}};
      event["ts"] = static_cast<double>(nanoseconds) / 1e3;
      event["dur"] = static_cast<double>(length) / 1e3;
      event["args"] = step_json(step);
      events.push_back(event);
      nanoseconds += length;
    }
  }
  return text_of({{"traceEvents", events}}, -1) + "\n";
}

}  // namespace thaw::harness
