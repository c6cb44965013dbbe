#pragma once

// The server without its network, and small models for it.

#include <future>

#include "import/text_graph.h"
#include "support/scratch.h"
#include "tools/serve/rest.h"
#include "tools/serve/rpc.h"

namespace thaw::serve {

using testing::node;
using testing::number;
using testing::placeholder;

inline std::string scaling_by(double factor) {
  return placeholder("x", {-1}) + number("factor", factor) + node("y", "Mul", {"x", "factor"});
}

// Its variable is in a checkpoint.
inline const std::string kSavedModel = "tests/formats/fixtures/tf2";

class Served : public test::ScratchFolder {
 protected:
  Served() {
    catalog_settings.settling_time = {};
    settings.workers = 4;
  }

  void add_version(int version, const std::string& graph, const std::string& model = "m") {
    write(fmt::format("{}/{}/graph.pbtxt", model, version), graph + "versions { producer: 1000 }");
  }

  void start() { start({{"m", path("m")}}); }
  void start(const std::vector<ModelConfig>& configs) {
    dispatcher.reset();
    catalog.emplace(catalog_settings);
    catalog->configure(configs);
    dispatcher.emplace(settings, *catalog, metrics);
    rest.emplace(RestApi{*dispatcher, *catalog, metrics});
    rpc.emplace(RpcApi{*dispatcher, *catalog});
  }

  void serve(const std::string& graph) {
    add_version(1, graph);
    start();
  }

  // The reply's status and body.
  std::future<std::string> send(transport::HttpRequest request) {
    const auto promise = std::make_shared<std::promise<std::string>>();
    (*rest)(std::move(request), [promise](const transport::HttpResponse& response) {
      promise->set_value(
          fmt::format("{} {}", response.status, response.body.substr(0, response.body.size() - 1)));
    });
    return promise->get_future();
  }

  std::future<std::string> send(const std::string& body, const std::string& model = "m") {
    return send({"POST", "/v1/models/" + model + ":predict", body});
  }
  std::string predict(const std::string& body, const std::string& model = "m") {
    return send(body, model).get();
  }
  std::string get(const std::string& target) { return send({"GET", target}).get(); }

  transport::RpcResponse call(transport::RpcRequest request) {
    const auto promise = std::make_shared<std::promise<transport::RpcResponse>>();
    (*rpc)(std::move(request),
           [promise](const transport::RpcResponse& response) { promise->set_value(response); });
    return promise->get_future().get();
  }

  CatalogSettings catalog_settings;
  DispatcherSettings settings;
  Metrics metrics;
  std::optional<Catalog> catalog;
  std::optional<Dispatcher> dispatcher;
  std::optional<RestApi> rest;
  std::optional<RpcApi> rpc;
};

}  // namespace thaw::serve
