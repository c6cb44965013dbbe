#include "tools/bench/bench_reports.h"

#include "base/text.h"
#include "tools/check/versioned_json.h"
#include "tools/engines/embedded.h"

namespace thaw::tools {

THAW_EMBED(kBenchPage, THAW_BENCH_PAGE);

namespace {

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

std::string bench_html(const BenchReport& report) {
  // With no "<" in it, the data cannot end its script element.
  return replace_all(kBenchPage, "@REPORT@", replace_all(bench_json(report), "<", "\\u003c"));
}

}  // namespace thaw::tools
