#include "tools/serve/rpc.h"

#include "io/wire.h"
#include "tools/serve/rpc_messages.h"
#include "tools/serve/schema.h"

namespace thaw::serve {
namespace {

// gRPC has spelled the brackets both ways.
bool is_on_this_machine(std::string_view peer) {
  constexpr std::string_view kPrefixes[] = {"ipv4:127.", "ipv6:[::1]:", "ipv6:%5B::1%5D:", "unix:"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return peer.starts_with(prefix); });
}

struct Call {
  const RpcApi& api;
  std::string message;
  const Context& context;
  const std::string& peer;
};

template <auto kRead>
Work infer(Call call) {
  return kRead(std::move(call.message), call.context);
}

Work describe(Call call) {
  const std::vector<std::string_view> fields = io::repeated_field(call.message, 2);
  if (fields.empty() || std::ranges::count(fields, "signature_def") < std::ssize(fields))
    fail("metadata_field must be \"signature_def\"");
  return Work::done(rpc::metadata_response(*call.context.find(rpc::model_spec_in(call.message))));
}

Work give_status(Call call) {
  return Work::done(rpc::status_response(call.api.catalog.statuses(rpc::model_spec_in(call.message))));
}

Work reload(Call call) {
  if (!call.api.allows_remote_reload && !is_on_this_machine(call.peer))
    refuse(Code::PermissionDenied,
           "a reload is taken only from this machine, unless the server has --allow_remote_reload");
  call.api.catalog.configure(parse_model_configs(io::bytes_field(call.message, 1)),
                             Catalog::Newcomers::MustLoad);
  return Work::done(rpc::reload_response({}));
}

struct Method {
  std::string_view path;
  Work (*read)(Call);
  bool is_quick = false;
};

constexpr Method kMethods[] = {
    {"/tensorflow.serving.PredictionService/Predict", infer<rpc::read_predict>},
    {"/tensorflow.serving.PredictionService/Classify", infer<rpc::read_classify>},
    {"/tensorflow.serving.PredictionService/Regress", infer<rpc::read_regress>},
    {"/tensorflow.serving.PredictionService/MultiInference", infer<rpc::read_multi_inference>},
    {"/tensorflow.serving.PredictionService/GetModelMetadata", describe, true},
    {"/tensorflow.serving.ModelService/GetModelStatus", give_status, true},
    {"/tensorflow.serving.ModelService/HandleReloadConfigRequest", reload},
};

transport::RpcResponse response_of(const Status& status, std::string reply) {
  return {static_cast<int>(status.code), status.ok() ? std::move(reply) : std::string(status.message)};
}

}  // namespace

void RpcApi::operator()(transport::RpcRequest call, Respond respond) const {
  const Method* method = std::ranges::find(kMethods, call.method, &Method::path);
  if (method == std::end(kMethods)) {
    std::string reply;
    const Status status = status_of([&] {
      if (std::ranges::count(kReflectionMethods, call.method) == 0)
        refuse(Code::Unimplemented, "there is no method {}", quote(call.method));
      reply = reflect(call.message);
    });
    return respond(response_of(status, std::move(reply)));
  }
  dispatcher.submit({
      .record = {.entry_point = "GRPC",
                 .api = method->path.substr(method->path.rfind('/') + 1),
                 .peer = call.peer},
      .body = std::move(call.message),
      .read =
          [this, method, peer = call.peer](std::string message, const Context& context) {
            return method->read({*this, std::move(message), context, peer});
          },
      .respond = [respond = std::move(respond)](
                     const Status& status,
                     std::string reply) { respond(response_of(status, std::move(reply))); },
      .is_quick = method->is_quick,
      .seconds_left = call.seconds_left,
      .is_cancelled = std::move(call.is_cancelled),
  });
}

}  // namespace thaw::serve
