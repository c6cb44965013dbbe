// The report of `thaw inspect --json`.

#include <nlohmann/json.hpp>

#include "session/inspect.h"

namespace thaw {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kJsonVersion = 1;

Json to_json(const std::vector<TensorSpec>& specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    list.push_back({{"name", spec.name},
                    {"tensor", spec.tensor},
                    {"dtype", spec.dtype ? Json(name_of(*spec.dtype)) : Json()},
                    {"shape", spec.shape ? Json(*spec.shape) : Json()},
                    {"optional", spec.optional}});
  }
  return list;
}

}  // namespace

std::string report_json(const Report& report) {
  Json json = {{"version", kJsonVersion},
               {"format", report.format},
               {"path", report.path},
               {"tensorflow_version", report.tensorflow_version},
               {"graph_version", report.graph_version},
               {"tags", report.tags},
               {"all_tag_sets", report.all_tag_sets},
               {"signature", report.signature},
               {"inputs", to_json(report.inputs)},
               {"outputs", to_json(report.outputs)},
               {"nodes", report.node_count},
               {"functions", report.function_count},
               {"parameters", report.parameter_count},
               {"runnable", report.blockers.empty()}};
  for (const char* list : {"signatures", "ops", "blockers", "repairs"}) json[list] = Json::array();
  for (const Signature& signature : report.signatures) {
    json["signatures"].push_back({{"key", signature.key},
                                  {"method", signature.method},
                                  {"inputs", to_json(signature.inputs)},
                                  {"outputs", to_json(signature.outputs)}});
  }
  for (const Report::OpCount& op : report.ops) {
    json["ops"].push_back({{"op", op.op}, {"count", op.count}, {"supported", op.supported}});
  }
  for (const Report::Blocker& blocker : report.blockers) {
    json["blockers"].push_back({{"op", blocker.op}, {"nodes", blocker.nodes}, {"message", blocker.message}});
  }
  for (const Report::Repair& repair : report.repairs) {
    json["repairs"].push_back({{"node", repair.node}, {"op", repair.op}, {"action", repair.action}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace thaw
