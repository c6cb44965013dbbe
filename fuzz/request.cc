// What clients send to the server: JSON bodies and gRPC's messages, through a run and back to a reply.

#include <fmt/core.h>

#include "support.h"
#include "tools/serve/json_replies.h"
#include "tools/serve/json_requests.h"
#include "tools/serve/rpc_messages.h"
#include "tools/serve/schema.h"

namespace thaw::fuzz {
namespace {

// A signature for each type, named by its first letter, and "all" with them all. Each gives back its inputs.
std::string echoing_model() {
  std::string nodes, signatures, all;
  for (const std::string type :
       {"FLOAT", "DOUBLE", "HALF", "INT8", "UINT64", "BOOL", "STRING", "COMPLEX64"}) {
    nodes += fmt::format(
        "node {{ name: '{0}' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_{0} }} }} }}", type);
    const auto port = [&](const char* side, const std::string& key) {
      return fmt::format("{0} {{ key: '{1}' value {{ name: '{2}:0' dtype: DT_{2} }} }}", side, key, type);
    };
    const std::string letter = type.substr(0, 1);
    signatures += fmt::format("signature_def {{ key: '{}' value {{ {} {} }} }}", letter,
                              port("inputs", "inputs"), port("outputs", type == "STRING" ? "classes" : "y"));
    if (type == "FLOAT" || type == "STRING")
      all += port("inputs", letter) + port("outputs", letter + "_bytes");
  }
  return fmt::format(
      "meta_graphs {{ meta_info_def {{ tags: 'serve' }} graph_def {{ {} }} {} signature_def {{ key: 'all' "
      "value {{ {} }} }} }}",
      nodes, signatures, all);
}

}  // namespace

void try_input(std::string_view input) {
  using namespace serve;
  static const auto servable = std::make_shared<Servable>(
      "m", 1, write_scratch("saved_model.pbtxt", echoing_model()), LoadOptions{.device = {.threads = 1}});
  const std::string bytes(input);
  succeeds([&] { parse_examples_request(bytes); });
  succeeds([&] {
    const PredictRequest request = parse_predict_request(
        bytes, [](std::string_view key) -> const Signature& { return servable->signature(key); });
    predict_reply(servable->run(request.query, {}), request.is_in_rows);
  });
  succeeds([&] { reflect(bytes); });
  succeeds([&] { parse_model_configs(bytes); });
  for (const auto read : {rpc::read_predict, rpc::read_classify, rpc::read_multi_inference}) {
    succeeds([&] {
      const Work work = read(bytes, {[](const ModelSpec&) { return servable; }, 1 << 16});
      std::vector<NamedTensors> results;
      for (const Query& query : work.queries) results.push_back(servable->run(query, {}));
      work.reply(results);
    });
  }
}

}  // namespace thaw::fuzz
