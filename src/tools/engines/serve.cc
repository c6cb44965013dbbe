// Thaw as one of the engines. It answers the same requests as peers/server.py.

#include <optional>

#include "base/error.h"
#include "tools/engines/engine.h"

namespace thaw::tools {
namespace {

// Keeps the reply small when a call takes a microsecond.
constexpr size_t kMostTimedCalls = 20000;

class Server {
 public:
  Message answer(const Message& request) {
    if (request.kind == "load") return load(request);
    if (request.kind == "run") return run(request.texts("outputs"));
    if (request.kind == "time") return time(request.number("seconds"));
    fail("Thaw does not answer {}", quote(request.kind));
  }

 private:
  Message load(const Message& request) {
    LoadOptions options{.signature = request.text("signature"),
                        .checkpoint = request.text("checkpoint"),
                        .device = device_in(request),
                        .op_libraries = request.texts("op_libraries"),
                        .allowed_paths = request.texts("allowed_paths"),
                        .fold_constants = request.number("fold_constants") != 0};
    if (request.fields.contains("tags")) options.tags = request.texts("tags");
    feeds_ = request.tensors;
    outputs_ = request.texts("outputs");
    model_.reset();
    const double start = monotonic_seconds();
    model_ = Model::load(request.text("path"), options);
    return {"ok", {{"seconds", Tensor::scalar(monotonic_seconds() - start)}}};
  }

  Message run(const std::vector<std::string>& outputs) const {
    const double start = monotonic_seconds();
    NamedTensors results = model_.value().run(feeds_, outputs.empty() ? outputs_ : outputs);
    const double finish = monotonic_seconds();
    return {"ok",
            {{"seconds", Tensor::scalar(finish - start)}, {"finish", Tensor::scalar(finish)}},
            std::move(results)};
  }

  Message time(double seconds) const {
    std::vector<double> calls;
    const double deadline = monotonic_seconds() + seconds;
    do {
      const double start = monotonic_seconds();
      model_.value().run(feeds_, outputs_);
      calls.push_back(monotonic_seconds() - start);
    } while (monotonic_seconds() < deadline && calls.size() < kMostTimedCalls);
    return {"ok", {{"seconds", Tensor::vector(calls)}}};
  }

  std::optional<Model> model_;
  NamedTensors feeds_;
  std::vector<std::string> outputs_;
};

}  // namespace

void serve_thaw() {
  Server server;
  serve([&](const Message& request) { return server.answer(request); });
}

}  // namespace thaw::tools
