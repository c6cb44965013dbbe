// The report of `thaw train --against`, as JSON.

#include <nlohmann/json.hpp>

#include "tools/train_bench/train_bench.h"

namespace thaw::train_bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;

Json spread_json(const Spread& spread) {
  return {{"low", spread.low}, {"median", spread.median}, {"high", spread.high}};
}

Json score_json(const train::Score& score) { return {{"loss", score.loss}, {"accuracy", score.metric}}; }

Json entry_json(const Entry& entry, int64_t steps_per_epoch) {
  Json json{{"engine", entry.engine}, {"version", entry.version}};
  if (!entry.problem.empty()) {
    json["problem"] = entry.problem;
    return json;
  }
  const Spread step = spread_of(entry.step_seconds);
  json["epoch_seconds"] = step.median * static_cast<double>(steps_per_epoch);
  json["step_seconds"] = spread_json(step);
  if (entry.ratio) json["ratio"] = spread_json(*entry.ratio);
  json["round_step_seconds"] = entry.step_seconds;
  json["warm_up_seconds"] = entry.warm_up_seconds;
  json["peak_memory_bytes"] = entry.peak_memory_bytes;
  Json& validation = json["validation"] = Json::array();
  for (size_t epoch = 0; epoch < entry.validation.size(); ++epoch)
    validation.emplace_back(score_json(entry.validation[epoch]))["seconds"] = entry.validation_seconds[epoch];
  if (entry.test) json["test"] = score_json(*entry.test);
  return json;
}

}  // namespace

std::string report_json(const Report& report) {
  const train::TrainOptions& options = report.options;
  const train::OptimizerOptions& optimizer = options.optimizer;
  Json json{{"version", kVersion}, {"net", report.net}, {"processor", report.processor}};
  json["device"] = options.device.name;
  json["threads"] = options.device.threads;
  json["optimizer"] = optimizer.kind == train::OptimizerOptions::Kind::Sgd ? "sgd" : "adam";
  json["learning_rate"] = optimizer.learning_rate;
  json["momentum"] = optimizer.momentum;
  json["seed"] = options.seed;
  json["batch"] = options.batch;
  json["examples"] = report.examples;
  json["tested_examples"] = report.tested_examples;
  json["steps_per_epoch"] = report.steps_per_epoch;
  json["steps"] = report.schedule.steps();
  json["rounds"] = report.schedule.rounds;
  json["steps_per_round"] = report.schedule.turn;
  Json& engines = json["engines"] = Json::array();
  for (const Entry& entry : report.entries) engines.push_back(entry_json(entry, report.steps_per_epoch));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace thaw::train_bench
