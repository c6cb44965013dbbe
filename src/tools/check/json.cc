#include "tools/check/json.h"

#include "tools/check/versioned_json.h"

namespace thaw::tools {
namespace {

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
      node["only_a_tie"] = found->only_a_tie;
    }
    json["cases"].push_back(one);
  }
  return text_of(json);
}

}  // namespace thaw::tools
