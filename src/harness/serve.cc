// Thaw as an engine of the harness. It answers the same requests as peers/__main__.py.

#include <optional>
#include <utility>

#include "base/error.h"
#include "harness/engine.h"
#include "thaw/devices.h"

namespace thaw::harness {
namespace {

// Keeps the reply small when a call takes a microsecond.
constexpr size_t kMostTimedCalls = 20000;

class Server {
 public:
  Message answer(const Message& request) {
    if (request.kind == "hello") return {"ok", {{"version", Tensor::scalar<std::string>(THAW_VERSION)}}};
    if (request.kind == "load") return load(request);
    if (request.kind == "run") return run(request.texts("outputs"));
    if (request.kind == "time") return time(request.number("seconds"));
    fail("Thaw does not answer {}", quote(request.kind));
  }

  std::vector<std::string> take_reports() { return std::exchange(reports_, {}); }

 private:
  Message load(const Message& request) {
    LoadOptions options{.signature = request.text("signature"),
                        .checkpoint = request.text("checkpoint"),
                        .device = {.name = request.text("device"),
                                   .threads = static_cast<int>(request.number("threads")),
                                   .precision = parse_precision(request.text("precision")),
                                   .boards = request.texts("boards"),
                                   .strict = request.number("strict") != 0,
                                   .report = [this](const std::string& text) { reports_.push_back(text); }},
                        .op_libraries = request.texts("op_libraries"),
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

  std::vector<std::string> reports_;  // From the device, for the harness to show.
  std::optional<Model> model_;
  NamedTensors feeds_;
  std::vector<std::string> outputs_;
};

}  // namespace

void serve_thaw() {
  Server server;
  try {
    for (;;) {
      const Message request = receive_message(kChannelDescriptor);
      Message reply;
      try {
        reply = server.answer(request);
      } catch (const std::exception& error) {
        reply = {"error", {{"message", Tensor::scalar<std::string>(error.what())}}};
      }
      reply.fields["reports"] = Tensor::vector(server.take_reports());
      send_message(kChannelDescriptor, reply);
    }
  } catch (const ChannelBroken&) {
    return;
  }
}

}  // namespace thaw::harness
